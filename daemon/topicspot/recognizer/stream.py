"""The way from samples to phonemes, for live calls and recordings alike."""

from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from topicspot.arrays import Floats
from topicspot.audio import FRAMES_PER_SECOND, RATE
from topicspot.audio.crosstalk import CrossTalkGate
from topicspot.audio.pieces import Cutter, Piece
from topicspot.audio.prompts import Prompts
from topicspot.recognizer.base import ROW_SECONDS, Heard, Recognizer
from topicspot.recognizer.ignoring import Ignorer
from topicspot.recognizer.segments import merge_rows


class _Channel:
    def __init__(self, recognizer: Recognizer) -> None:
        self.cutter = Cutter(recognizer.framing)
        self.waiting: deque[Piece] = deque()
        self.state: Any = None
        self.ignorer = Ignorer()
        self.heard: list[Heard] = []
        self._rows = np.zeros((0, len(recognizer.phones)), np.float32)  # of an unfinished phoneme

    def settle(self, rows: Floats | None = None) -> None:
        """Take the recogniser's rows for the first waiting piece."""
        piece = self.waiting.popleft()
        start = piece.start / FRAMES_PER_SECOND - len(self._rows) * ROW_SECONDS
        rows = self._rows if rows is None else np.concatenate([self._rows, rows])
        posteriors, spans, used = merge_rows(rows, piece.last)
        self._rows = rows[used:].copy()
        self.heard.append(Heard(posteriors, start + spans * ROW_SECONDS, piece.until, piece.last))
        if piece.last and not getattr(self.state, "outlasts_pauses", False):
            self.state = None

    def ready(self) -> bool:
        """Pass over silence, and say whether speech is waiting."""
        while self.waiting and not self.waiting[0].n_frames:
            self.settle()
        return bool(self.waiting)


class PhoneStream:
    """One call: `feed` it, let `hear` run the recogniser, and `take` the phonemes."""

    def __init__(self, recognizer: Recognizer, n_channels: int = 1) -> None:
        self.channels = [_Channel(recognizer) for _ in range(n_channels)]
        self._cross_talk = CrossTalkGate() if n_channels == 2 else None

    @property
    def seconds(self) -> float:
        return self.channels[0].cutter.n_samples / RATE

    def feed(self, samples: Floats) -> None:
        """Take 8 kHz samples of shape (n_samples, n_channels)."""
        self._cut(self._cross_talk.feed(samples) if self._cross_talk else samples)

    def finish(self) -> None:
        if self._cross_talk:
            self._cut(self._cross_talk.finish())
        self.flush()

    def flush(self) -> None:
        """Let the speech so far be heard, as if a pause had come."""
        for channel in self.channels:
            channel.waiting.extend(channel.cutter.finish())

    def take(self) -> list[list[Heard]]:
        """Return what each channel has heard since the last time."""
        taken = [channel.heard for channel in self.channels]
        for channel in self.channels:
            channel.heard = []
        return taken

    def _cut(self, samples: Floats) -> None:
        for index, channel in enumerate(self.channels):
            channel.waiting.extend(channel.cutter.feed(samples[:, index]))


def hear(
    recognizer: Recognizer, streams: Iterable[PhoneStream], prompts: Prompts | None = None
) -> None:
    """Recognise all that is waiting, one piece from every channel at a time."""
    channels = [channel for stream in streams for channel in stream.channels]
    while channels := [channel for channel in channels if channel.ready()]:
        states = [channel.state for channel in channels]
        results = recognizer.recognize([channel.waiting[0] for channel in channels], states)
        for channel, state, rows in zip(channels, states, results, strict=True):
            channel.state = state
            if prompts:
                rows = channel.ignorer.apply(prompts, channel.waiting[0], rows)
            channel.settle(rows)
