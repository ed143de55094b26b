"""Recognises recordings side by side, through the same streams as live calls."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from topicspot.arrays import Floats
from topicspot.audio.prompts import Prompts
from topicspot.errors import AudioError
from topicspot.recognizer.base import Heard, Recognizer
from topicspot.recognizer.stream import PhoneStream, hear

_RECORDINGS_AT_ONCE = _BLOCKS_AT_ONCE = 48


@dataclass(frozen=True)
class Progress:
    """The next part of one recording."""

    index: int
    heard: list[list[Heard]]  # by channel
    seconds: float
    done: bool
    error: AudioError | None = None


def hear_recordings(
    recognizer: Recognizer, recordings: Iterable[Iterable[Floats]], prompts: Prompts | None = None
) -> Iterator[Progress]:
    """Recognise recordings side by side, as if they were calls. Each is a series of blocks."""
    upcoming = enumerate(map(iter, recordings))
    reading: dict[int, Iterator[Floats]] = {}
    streams: dict[int, PhoneStream] = {}
    while True:
        reading.update(islice(upcoming, _RECORDINGS_AT_ONCE - len(reading)))
        if not reading:
            return
        ended: dict[int, AudioError | None] = {}
        for index, blocks in reading.items():
            try:
                for _ in range(max(_BLOCKS_AT_ONCE // len(reading), 1)):
                    block = next(blocks)
                    if index not in streams:
                        streams[index] = PhoneStream(recognizer, block.shape[1])
                    streams[index].feed(block)
            except StopIteration:
                ended[index] = None
                streams[index].finish()
            except AudioError as error:
                ended[index] = error
                if index in streams:
                    streams[index].finish()
        hear(recognizer, streams.values(), prompts)
        for index in list(reading):
            stream = streams.get(index)
            heard, seconds = (stream.take(), stream.seconds) if stream else ([], 0.0)
            yield Progress(index, heard, seconds, index in ended, ended.get(index))
            if index in ended:
                del reading[index]
                streams.pop(index, None)


@dataclass
class Recording:
    """All that was heard in one recording."""

    channels: list[list[Heard]]
    seconds: float = 0.0
    error: AudioError | None = None


def in_order[T](numbered: Iterable[tuple[int, T]]) -> Iterator[T]:
    """Yield items that come with their places, 0, 1, 2 and so on, as soon as it is their turn."""
    early: dict[int, T] = {}
    turn = 0
    for place, item in numbered:
        early[place] = item
        while turn in early:
            yield early.pop(turn)
            turn += 1


def _as_finished(parts: Iterable[Progress]) -> Iterator[tuple[int, Recording]]:
    partial: dict[int, list[list[Heard]]] = {}
    for part in parts:
        channels = partial.setdefault(part.index, [[] for _ in part.heard])
        for so_far, new in zip(channels, part.heard, strict=True):
            so_far += new
        if part.done:
            yield part.index, Recording(partial.pop(part.index), part.seconds, part.error)


def hear_whole(
    recognizer: Recognizer, recordings: Iterable[Iterable[Floats]]
) -> Iterator[Recording]:
    """Yield each recording once it is all heard, in the order given."""
    return in_order(_as_finished(hear_recordings(recognizer, recordings)))


def joined(heard: Sequence[Heard], n_phones: int) -> tuple[Floats, Floats]:
    """Return the posteriors and the times of a whole channel."""
    return (
        np.concatenate([np.zeros((0, n_phones), np.float32), *(h.posteriors for h in heard)]),
        np.concatenate([np.zeros((0, 2)), *(h.times for h in heard)]),
    )


class Phone(NamedTuple):
    phone: str
    start: float
    end: float
    confidence: float


def best_phones(heard: Sequence[Heard], phones: Sequence[str]) -> list[Phone]:
    """Return the likeliest phoneme of each row that probably holds one."""
    posteriors, times = joined(heard, len(phones))
    best, sureness = posteriors.argmax(1).tolist(), posteriors.max(1).tolist()
    return [
        Phone(phones[phone], start, end, round(sure, 3))
        for phone, (start, end), sure in zip(best, times.round(2).tolist(), sureness, strict=True)
        if phone
    ]
