"""Phoneme error, calibration, delay, and phonemes heard in music and noise.

python benchmarks/recognizer.py DATA [--recognizer NAME] [--no-speech AUDIO...]
"""

import argparse
import csv
from pathlib import Path

import numpy as np

from topicspot.audio.files import read_blocks
from topicspot.recognizer.base import Recognizer, load_recognizer
from topicspot.recognizer.english.pronounce import pronounce
from topicspot.recognizer.profile import Profile
from topicspot.recognizer.recordings import best_phones, hear_whole, joined

DEVELOPMENT_SPEAKERS = {"84", "251", "652", "1272", "1673"}


def rows_of(table: Path) -> list[dict[str, str]]:
    with table.open(newline="") as file:
        return list(csv.DictReader(file))


def report(name: str, recognizer: Recognizer, said: dict[Path, list[int]]) -> None:
    heard = [each.channels[0] for each in hear_whole(recognizer, map(read_blocks, said))]
    posteriors = [joined(parts, len(recognizer.phones))[0] for parts in heard]
    profile = Profile.measure(list(zip(posteriors, map(np.array, said.values()), strict=True)))
    best, sure = profile.posteriors.argmax(1), profile.posteriors.max(1)
    right, given = best == profile.said, best > 0
    delays = np.concatenate([part.until - part.times[:, 1] for parts in heard for part in parts])
    print(
        f"{name}: phoneme error {profile.error:.1%}; "
        f"mean confidence {sure[given].mean():.2f} for {right[given].mean():.2f} right, "
        f"{(sure[given] > 0.98).mean():.0%} above 0.98; "
        f"delay {delays.mean():.2f} s on average, {delays.max():.2f} s at most"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--recognizer", default="accurate")
    parser.add_argument("--no-speech", nargs="*", default=[], type=Path)
    arguments = parser.parse_args()
    recognizer = load_recognizer(arguments.recognizer)
    read, bank = arguments.data / "read-speech", arguments.data / "bank-calls"
    said = {
        read / row["path"]: list(map(recognizer.phones.index, row["phones"].split()))
        for row in rows_of(read / "utterances.csv")
        if row["speaker"] not in DEVELOPMENT_SPEAKERS
    }
    report("read-speech", recognizer, said)
    said = {
        bank / row["path"]: [phone for _, word in pronounce(row["transcript"]) for phone in word]
        for row in rows_of(bank / "calls.csv")
        if row["fold"] == "0"
    }
    report("bank-calls, fold 0", recognizer, said)
    for path in arguments.no_speech:
        recording = next(hear_whole(recognizer, [read_blocks(path)]))
        count = len(best_phones(recording.channels[0], recognizer.phones))
        print(f"{path.name}: {count / recording.seconds:.2f} phonemes a second")


if __name__ == "__main__":
    main()
