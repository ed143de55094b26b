"""The `hmm` recogniser: its error as each improvement is added, its decoder, and its speed.

python benchmarks/hmm.py DATA ablation SPEECH.csv FOLDER
python benchmarks/hmm.py DATA agreement
python benchmarks/hmm.py DATA speed
"""

import argparse
import csv
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from topicspot.arrays import Floats, Ints
from topicspot.audio import RATE
from topicspot.audio.files import read_blocks
from topicspot.recognizer.english import PHONES
from topicspot.recognizer.profile import Profile
from topicspot.recognizer.recordings import hear_whole, joined
from topicspot_plugins.recognizers.hmm import load
from topicspot_plugins.recognizers.hmm.decoder import Decoder
from topicspot_plugins.recognizers.hmm.features import FRAMING, REACH, splice
from topicspot_plugins.recognizers.hmm.reference import loop_hmm
from topicspot_plugins.recognizers.hmm.spotter import Spotter
from topicspot_plugins.recognizers.hmm.training import recipe
from topicspot_plugins.recognizers.hmm.training.corpus import speech_cepstra

DEVELOPMENT_SPEAKERS = {"84", "251", "652", "1272", "1673"}
Speech = list[tuple[Floats, Ints]]


def read_speech(data: Path, development: bool) -> Speech:
    folder = data / "read-speech"
    with (folder / "utterances.csv").open(newline="") as file:
        return [
            (
                np.concatenate(list(read_blocks(folder / row["path"]))),
                np.array([PHONES.index(phone) for phone in row["phones"].split()]),
            )
            for row in csv.DictReader(file)
            if (row["speaker"] in DEVELOPMENT_SPEAKERS) == development
        ]


def phoneme_error(spotter: Spotter, speech: Speech) -> str:
    recordings = hear_whole(spotter, ([samples] for samples, _ in speech))
    heard = [joined(recording.channels[0], len(PHONES))[0] for recording in recordings]
    profile = Profile.measure([(rows, said) for rows, (_, said) in zip(heard, speech, strict=True)])
    return f"{profile.error:.1%}"


def ablation(data: Path, table: Path, folder: Path) -> None:
    """Train as `topicspot train-hmm` does. The test speech has no part in any choice."""
    parts = read_speech(data, True), read_speech(data, False)
    language, corpus = recipe.load_corpus(table, None, True, print)
    print("step | densities x Gaussians x features | held out | development | test | kept")
    for stage in recipe.stages(language, corpus):
        errors = [phoneme_error(Spotter(stage.model), part) for part in parts]
        size = "{1} x {0} x {2}".format(*stage.model.mixtures.means.shape)
        print(stage.name, size, f"{stage.error:.1%}", *errors, stage.kept, sep=" | ", flush=True)
        if stage.kept:
            best = stage.model
    recipe.finish(best, corpus, folder)
    print("as saved", *(phoneme_error(load(str(folder)), part) for part in parts), sep=" | ")


def agreement(data: Path) -> None:
    """Compare states with hmmlearn's offline Viterbi, on every 20th utterance."""
    model = load("").model
    spotter = Spotter(replace(model, weights=model.weights._replace(duration=0.0)))
    reference, same, same_live = loop_hmm(spotter.model), [], []
    for samples, _ in read_speech(data, False)[::20]:
        features = splice(speech_cepstra(samples[:, 0])[0]) @ model.projection
        offline, decoder, live = reference.decode(features)[1], Decoder(spotter.loop), []
        for part in np.split(features, range(FRAMING.chunk, len(features), FRAMING.chunk)):
            decoder.feed(spotter.score(part))
            live += decoder.path()[0][len(live) : REACH - FRAMING.lookahead].tolist()
        whole = decoder.path()[0]
        same.append(whole == offline)
        same_live.append([*live, *whole[len(live) :]] == offline)
    print(
        f"of {sum(map(len, same))} frames, {np.concatenate(same).mean():.2%} agree when traced "
        f"from the end, and {np.concatenate(same_live).mean():.2%} with the live delay"
    )


def speed(data: Path) -> None:
    spotter, speech = load(""), read_speech(data, False)
    phoneme_error(spotter, speech[:2])
    began = time.perf_counter()
    seconds = sum(each.seconds for each in hear_whole(spotter, ([s] for s, _ in speech)))
    print(f"{seconds / (time.perf_counter() - began):.0f} times real time, from {RATE} Hz samples")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=("ablation", "agreement", "speed"))
    parser.add_argument("paths", nargs="*", type=Path)
    arguments = parser.parse_args()
    globals()[arguments.part](arguments.data, *arguments.paths)


if __name__ == "__main__":
    main()
