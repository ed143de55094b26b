"""The queues between a source and the engine."""

import time
from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np

from topicspot.arrays import Floats
from topicspot.audio import RATE
from topicspot.audio.resample import Resampler
from topicspot.runtime.load import Load
from topicspot.runtime.notes import Note

QUEUE_SECONDS = 30  # a source stops reading from a peer that is this far ahead of the engine
_PATIENCE = 0.6  # seconds that one leg's audio waits for the other's


class Leg:
    """A source's handle on one stream of audio: `feed` it, then `end` it."""

    def __init__(self, call: Call, n_channels: int) -> None:
        self.call, self.n_channels = call, n_channels
        self.end_reason: str | None = None
        self.connected = False  # one leg of a pair may come later, or never
        self.lulled = True
        self.n_queued = 0
        self._queue: deque[Floats] = deque()
        self._resampler = Resampler(RATE, n_channels)
        self._absent = True  # the call has gone on without it
        self._padded = 0  # samples of silence that have stood in for it since

    @property
    def full(self) -> bool:
        return self.n_queued >= QUEUE_SECONDS * RATE

    def feed(self, samples: Floats, rate: int = RATE) -> None:
        """Queue float32 samples in -1..1, of shape (n_samples, n_channels)."""
        if rate != self._resampler.rate:
            self._put(self._resampler.finish())
            self._resampler = Resampler(rate, self.n_channels)
        self._absent, self.lulled, self._padded = False, False, 0
        self._put(self._resampler.feed(np.zeros_like(samples) if self.call.paused else samples))

    def skip(self, seconds: float) -> None:
        """Let time pass in silence, as after lost packets or on hold."""
        gap = round(seconds * RATE)
        counted = min(gap, self._padded)
        self._padded -= counted
        self._put_silence(gap - counted)

    def lull(self) -> None:
        """Say that audio has stopped for now, so that the last words do not wait for more."""
        self.lulled = self.call.lulled = True

    def end(self, reason: str) -> None:
        """What is queued is still screened. Only the first reason counts."""
        if self.end_reason is None:
            self._put(self._resampler.finish())
            self.end_reason = reason
            legs = self.call.legs
            if not self.call.end_reason and all(x.end_reason for x in legs if x.connected):
                self.call.end_reason = reason

    def level_with(self, longest: int, overdue: int) -> None:
        """For the call: stand silence in for audio that the other legs cannot wait for."""
        if self.n_queued < overdue:
            self._absent = True
        if (self._absent or self.end_reason) and (missing := longest - self.n_queued):
            self._padded += missing
            self._queue.append(np.zeros((missing, self.n_channels), np.float32))
            self.n_queued = longest

    def take(self, size: int) -> Floats:
        """For the call: remove so many samples from the queue."""
        parts = []
        self.n_queued -= size
        while size:
            block = self._queue.popleft()
            if len(block) > size:
                self._queue.appendleft(block[size:])
                block = block[:size]
            parts.append(block)
            size -= len(block)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _put_silence(self, size: int) -> None:
        self._put(np.broadcast_to(np.float32(0), (size, self.n_channels)))

    def _put(self, samples: Floats) -> None:
        if not self.call.screened:
            self.call.load.dropped_seconds += samples.size / RATE
        elif len(samples) and self.end_reason is None:
            self._queue.append(samples)
            self.n_queued += len(samples)


class Call:
    """One or more legs on one clock. A source may replace `metadata` and `speakers` at any time."""

    def __init__(
        self, note: Note, metadata: Mapping[str, str], channels: Sequence[int], load: Load
    ) -> None:
        self.call_id, self.note, self.load = note.call_id, note, load
        self.metadata = metadata
        self.speakers: Mapping[int, Mapping[str, str]] = {}  # more metadata, for one channel
        self.legs = [Leg(self, n_channels) for n_channels in channels]
        self.n_channels, self.n_taken = sum(channels), 0
        self.end_reason: str | None = None
        self.screened = True  # if not, its audio is counted and thrown away
        self.over = False  # subscribers have been told that it ended or went unscreened
        self.lulled = False  # the worker has yet to be told of a lull
        self._last_tick = time.monotonic()
        self._marks: deque[tuple[float, int]] = deque()  # when the leading leg had come how far

    @property
    def paused(self) -> bool:
        """What is read now may have been said as long ago as the last tick."""
        return self.note.paused_until > self._last_tick

    def facts(self, channel: int | None = None) -> dict[str, str]:
        """Return the metadata of the call or, for an alert, of one channel."""
        facts = {**self.metadata, **self.note.metadata}
        if channel is not None:
            facts.update(self.speakers.get(channel, ()))
            if party := self.note.parties.get(channel):
                facts["party"] = party
        return facts

    def end(self, reason: str) -> None:
        for leg in self.legs:
            leg.end(reason)

    def ready(self, now: float) -> int:
        """For the engine, once a tick: return how many samples can be taken."""
        self._last_tick = now
        if len(self.legs) == 1:
            return self.legs[0].n_queued
        longest, overdue = max(leg.n_queued for leg in self.legs), 0
        self._marks.append((now, self.n_taken + longest))
        while self._marks[0][0] < now - _PATIENCE:
            overdue = self._marks.popleft()[1] - self.n_taken
        for leg in self.legs:
            leg.level_with(longest, overdue)
        return min(leg.n_queued for leg in self.legs)

    def take(self, size: int) -> Floats:
        self.n_taken += size
        if len(self.legs) == 1:
            return self.legs[0].take(size)
        return np.hstack([leg.take(size) for leg in self.legs])

    def give_up(self) -> None:
        """For the engine: screen no more of it."""
        self.screened = False
        for leg in self.legs:
            if leg.n_queued:
                self.load.dropped_seconds += leg.take(leg.n_queued).size / RATE
