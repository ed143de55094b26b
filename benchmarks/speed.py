"""`topicspot scan` beside whisper-tiny and PocketSphinx, on fold 0 as mu-law WAV, on one core.

python benchmarks/speed.py DATA MODEL...      needs the train extra and `pip install faster-whisper`

topicspot is timed as a whole command, start-up included. The peers are timed with their models
loaded, on a part of the files. Whisper's text goes through a classifier, whose time is included.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pocketsphinx
import soundfile
import soxr
from ctranslate2.converters import TransformersConverter
from faster_whisper import WhisperModel
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from topicspot.arrays import Floats
from topicspot.audio import RATE
from topicspot.audio.audiosocket import pcm_of
from topicspot.audio.files import read_blocks

Peer = Callable[[Floats], object]  # hears 16 kHz samples


def rows_of(table: Path) -> list[dict[str, str]]:
    with table.open(newline="") as file:
        return list(csv.DictReader(file))


def as_mu_law(source: Path, folder: Path) -> list[Path]:
    folder.mkdir()
    for row in rows_of(source / "calls.csv"):
        if row["fold"] == "0":
            samples = np.concatenate(list(read_blocks(source / row["path"])))
            soundfile.write(folder / f"{Path(row['path']).stem}.wav", samples, RATE, "ULAW")
    return sorted(folder.iterdir())


def seconds_of(paths: list[Path]) -> float:
    return sum(soundfile.info(path).duration for path in paths)


def time_scan(paths: list[Path], model: Path, cores: list[int]) -> float:
    command = ["taskset", "-c", ",".join(map(str, cores)), sys.executable, "-m", "topicspot"]
    began = time.perf_counter()
    subprocess.run(
        [*command, "scan", "--json", "-m", model, *paths], stdout=subprocess.DEVNULL, check=True
    )
    return time.perf_counter() - began


def speed_of(peer: Peer, paths: list[Path]) -> float:
    began = time.perf_counter()
    for path in paths:
        peer(soxr.resample(soundfile.read(path, dtype="float32")[0], RATE, 16000))
    return seconds_of(paths) / (time.perf_counter() - began)


def whisper_pipeline(whisper: WhisperModel, source: Path) -> Peer:
    """The classifier learns from the transcripts of the other folds that come with the data."""
    texts = {row["path"]: row["text"] for row in rows_of(source / "whisper-tiny.csv")}
    rows = [row for row in rows_of(source / "calls.csv") if row["fold"] != "0"]
    classifier = make_pipeline(TfidfVectorizer(sublinear_tf=True), LinearSVC())
    classifier.fit([texts[row["path"]] for row in rows], [row["topic"] for row in rows])

    def hear(samples: Floats) -> object:
        options = {"beam_size": 1, "temperature": 0, "without_timestamps": True}
        segments = whisper.transcribe(samples, language="en", **options)[0]
        return classifier.decision_function([" ".join(segment.text for segment in segments)])

    return hear


def sphinx_words() -> Peer:
    decoder = pocketsphinx.Decoder(loglevel="FATAL")

    def hear(samples: Floats) -> object:
        decoder.start_utt()
        decoder.process_raw(pcm_of(samples), full_utt=True)
        decoder.end_utt()
        return decoder.hyp()

    return hear


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    arguments, cores = parser.parse_args(), sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[-1:])
    with tempfile.TemporaryDirectory() as scratch:
        converter = TransformersConverter("openai/whisper-tiny", copy_files=["tokenizer.json"])
        converted = converter.convert(f"{scratch}/peer", quantization="int8")
        whisper = WhisperModel(converted, compute_type="int8", cpu_threads=1)
        # Each peer hears one file in so many.
        for name, strides in (("ten-topics", (10, 100)), ("bank-calls", (25, 100))):
            paths = as_mu_law(source := arguments.data / name, Path(scratch, name))
            theirs = speed_of(whisper_pipeline(whisper, source), paths[:: strides[0]])
            sphinx, seconds = speed_of(sphinx_words(), paths[:: strides[1]]), seconds_of(paths)
            print(
                f"{name}, {seconds / 3600:.1f} h, in times real time: "
                f"whisper-tiny {theirs:.1f}, PocketSphinx {sphinx:.1f}"
            )
            for model in arguments.models:
                one = min(time_scan(paths[:1], model, cores[-1:]) for _ in range(2))
                ours, both = (seconds / time_scan(paths, model, cores[-n:]) for n in (1, 2))
                print(
                    f"  {model.name}: {ours:.0f}, or {ours / theirs:.1f} times whisper-tiny;",
                    end=" ",
                )
                print(f"{both:.0f} on two cores; one file in {one:.2f} s")


if __name__ == "__main__":
    main()
