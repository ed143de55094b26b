"""Lets text stand in for speech, by "hearing" it with the recogniser's own errors."""

import re
import zlib

import numpy as np

from topicspot.arrays import Floats
from topicspot.audio import FRAMES_PER_SECOND
from topicspot.recognizer.base import Heard, Recognizer
from topicspot.recognizer.language import English, find_language, language_of
from topicspot.recognizer.profile import load_profile

_ROWS_PER_SECOND = 13
_PAUSE_SECONDS = 0.5
_LEAST_RUN = 25  # phonemes; after a shorter sentence the speaker goes straight on


def speaks_english(recognizer: Recognizer) -> bool:
    return isinstance(find_language(recognizer), English)


def sentences(text: str) -> list[str]:
    """Cut at the ends of sentences and of lines, but not where an editor has wrapped a line."""
    unwrapped = re.sub(r"(?<=[^\n]{59}[a-z,])\n(?=[a-z])", " ", text)
    parts = re.split(r"(?<=[.?!])(?<!\b[DM]r\.)(?<!\bMrs\.)\s+|\n", unwrapped)
    return [part for part in parts if any(character.isalnum() for character in part)]


def as_heard(stretches: list[Floats], recognizer: Recognizer) -> list[Heard]:
    """Lay stretches of posteriors out in time, in pieces of the size that the recogniser gives."""
    size = round(recognizer.framing.chunk / FRAMES_PER_SECOND * _ROWS_PER_SECOND)
    heard, now = [], 0.0
    for rows in stretches:
        for at in range(0, len(rows), size):
            piece, last = rows[at : at + size], at + size >= len(rows)
            times = now + np.add.outer(np.arange(len(piece)), (0, 1)) / _ROWS_PER_SECOND
            now = float(times[-1, 1]) + last * _PAUSE_SECONDS
            heard.append(Heard(piece, times, now, last))
    return heard


def hear_text(text: str, recognizer: Recognizer, n_takes: int = 1) -> list[list[Heard]]:
    """Return `n_takes` hearings of `text`. The same text always gives the same ones."""
    pronounce = language_of(recognizer).pronounce
    runs: list[list[int]] = []
    for sentence in sentences(text):
        if not runs or len(runs[-1]) >= _LEAST_RUN:
            runs.append([])
        runs[-1] += [phone for _, phones in pronounce(sentence) for phone in phones]
    said = [np.array(run) for run in runs if run]
    profile = load_profile(recognizer.profile)
    rng = np.random.default_rng(zlib.crc32(bytes(phone for run in runs for phone in run)))
    return [
        as_heard([profile.simulate(run, rng) for run in said], recognizer) for _ in range(n_takes)
    ]
