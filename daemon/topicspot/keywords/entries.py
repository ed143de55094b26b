"""What the index holds of one recording. Any process may make these; one writes them.

A channel is padded to whole *cells* of rows, and stored twice: as one symbol a row, to be scanned
in memory, and as compressed *parts* with times and the likeliest phonemes, to be read on demand.
"""

import os
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from topicspot.arrays import Floats, Ints
from topicspot.audio import FRAMES_PER_SECOND
from topicspot.audio.files import read_blocks
from topicspot.recognizer.base import Heard, Recognizer
from topicspot.recognizer.recordings import hear_whole, joined

CELL, PART = 16, 256  # rows
_KEPT = 7  # phonemes a row
_STEPS = 4  # to each natural logarithm of a probability
_FAINTEST = 44  # steps
_PROBABILITIES = np.exp(np.arange(256) / -_STEPS).astype(np.float32)
_ROW_BYTES = 4 + 1 + 2 * _KEPT


def n_levels(n_phones: int) -> int:
    return min(256 // n_phones, 6)


def quantise(posteriors: Floats) -> Ints:
    """Return each row's symbol: its likeliest phoneme, and how sure that is. 0 is padding."""
    levels, best = n_levels(posteriors.shape[1]), 1 + posteriors[:, 1:].argmax(1)
    sureness = posteriors[:, 1:].max(1) ** 1.5 * levels
    return np.asarray(best * levels + sureness.astype(int).clip(0, levels - 1), np.uint8)


def _pack(posteriors: Floats, times: Floats) -> bytes:
    """Like bytes lie together, which compresses best."""
    top = np.argsort(-posteriors, kind="stable")[:, :_KEPT]
    steps = np.round(-_STEPS * np.log(np.take_along_axis(posteriors, top, 1).clip(1e-9)))
    frames = np.round(times * FRAMES_PER_SECOND).astype(np.int64)
    planes = np.full((_ROW_BYTES, len(times)), 255, np.uint8)
    planes[:4] = np.diff(frames[:, 0], prepend=0).astype("<i4").view(np.uint8).reshape(-1, 4).T
    planes[4] = (frames[:, 1] - frames[:, 0]).clip(0, 255)
    planes[5 : 5 + top.shape[1]] = np.where(steps > _FAINTEST, 255, top).T
    planes[5 + _KEPT :][: top.shape[1]] = np.where(steps > _FAINTEST, 255, steps).T
    return zlib.compress(planes.tobytes(), 9)


def unpack(part: bytes) -> tuple[Ints, Ints]:
    """Return a part's rows as they are stored, and the frame at which each starts."""
    unpacker = zlib.decompressobj()
    plain = unpacker.decompress(part, PART * _ROW_BYTES + 1)
    if not unpacker.eof:
        raise ValueError("a part is cut short, or too long")
    rows = np.frombuffer(plain, np.uint8).reshape(_ROW_BYTES, -1).T
    return rows, rows[:, :4].copy().view("<i4")[:, 0].cumsum()


def expand(rows: Ints, starts: Ints, n_phones: int) -> tuple[Floats, Floats]:
    """Return the posteriors and times of some of `unpack`'s rows."""
    posteriors = np.zeros((len(rows), n_phones), np.float32)
    top, beliefs = rows[:, 5 : 5 + _KEPT], _PROBABILITIES[rows[:, 5 + _KEPT :]]
    for rank in reversed(range(_KEPT)):  # an empty place is overwritten by the real one
        posteriors[np.arange(len(rows)), top[:, rank].clip(max=n_phones - 1)] = beliefs[:, rank]
    return posteriors, np.stack([starts, starts + rows[:, 4]], 1) / FRAMES_PER_SECOND


class Channel(NamedTuple):
    symbols: bytes
    parts: list[bytes]

    @classmethod
    def of(cls, heard: Sequence[Heard], n_phones: int) -> Channel:
        posteriors, times = joined(heard, n_phones)
        symbols = np.pad(quantise(posteriors), (0, CELL - len(times) % CELL))
        spans = (slice(at, at + PART) for at in range(0, len(times), PART))
        return cls(symbols.tobytes(), [_pack(posteriors[span], times[span]) for span in spans])


class Stamp(NamedTuple):
    """Tells a file from others, and from what it was before a change."""

    location: bytes
    size: int
    modified: int

    @classmethod
    def of(cls, path: str) -> Stamp | None:
        try:
            facts = os.stat(path)
        except OSError, ValueError:
            return None
        return cls(os.fsencode(os.path.realpath(path)), facts.st_size, facts.st_mtime_ns)


@dataclass(frozen=True)
class Entry:
    path: str  # as the user gave it
    stamp: Stamp | None  # from before it was read
    seconds: float
    channels: list[Channel]
    error: str = ""  # if there is one, the entry is not to be added


def make_entries(recognizer: Recognizer, paths: Sequence[str]) -> Iterator[Entry]:
    """Yield one entry for each path, in the order given."""
    stamps = list(map(Stamp.of, paths))
    recordings = hear_whole(recognizer, map(read_blocks, paths))
    for path, stamp, recording in zip(paths, stamps, recordings, strict=True):
        if recording.error or not stamp:
            yield Entry(path, stamp, 0.0, [], str(recording.error or "it was not there at first"))
        else:
            channels = [Channel.of(heard, len(recognizer.phones)) for heard in recording.channels]
            yield Entry(path, stamp, recording.seconds, channels)
