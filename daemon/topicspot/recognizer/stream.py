"""The way from samples to phonemes, for live calls and recordings alike."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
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


@dataclass
class _Stretch:
    """Speech without a pause. The recogniser takes its pieces in turn, and keeps a state for it."""

    pieces: deque[Piece] = field(default_factory=deque)
    rows: deque[Floats] = field(default_factory=deque)  # of the pieces that it has taken
    state: Any = None


class _Channel:
    def __init__(self, recognizer: Recognizer) -> None:
        self.cutter = Cutter(recognizer.framing)
        self.waiting: list[tuple[Piece, _Stretch]] = []
        self.heard: list[Heard] = []
        self.stretch, self._ignorer = _Stretch(), Ignorer()
        self._forgets = not getattr(recognizer, "remembers_speaker", False)
        self._rows = np.zeros((0, len(recognizer.phones)), np.float32)  # of an unfinished phoneme

    def add(self, pieces: list[Piece]) -> None:
        for piece in pieces:
            self.waiting.append((piece, self.stretch))
            if piece.n_frames:
                self.stretch.pieces.append(piece)
            if piece.last and self._forgets:
                self.stretch = _Stretch()

    def settle(self, prompts: Prompts | None) -> None:
        """Turn the recogniser's rows for the waiting pieces into phonemes."""
        for piece, stretch in self.waiting:
            rows, start = (
                self._rows,
                piece.start / FRAMES_PER_SECOND - len(self._rows) * ROW_SECONDS,
            )
            if piece.n_frames:
                new = stretch.rows.popleft()
                new = self._ignorer.apply(prompts, piece, new) if prompts else new
                rows = np.concatenate([rows, new])
            posteriors, spans, used = merge_rows(rows, piece.last)
            self._rows, times = rows[used:].copy(), start + spans * ROW_SECONDS
            self.heard.append(Heard(posteriors, times, piece.until, piece.last))
        self.waiting = []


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
            channel.add(channel.cutter.finish())

    def take(self) -> list[list[Heard]]:
        """Return what each channel has heard since the last time."""
        taken = [channel.heard for channel in self.channels]
        for channel in self.channels:
            channel.heard = []
        return taken

    def _cut(self, samples: Floats) -> None:
        for index, channel in enumerate(self.channels):
            channel.add(channel.cutter.feed(samples[:, index]))


def hear(
    recognizer: Recognizer, streams: Iterable[PhoneStream], prompts: Prompts | None = None
) -> None:
    """Recognise all that is waiting, one piece from every stretch at a time.

    Stretches do not depend on each other, so even one long recording fills a batch.
    """
    channels = [channel for stream in streams for channel in stream.channels if channel.waiting]
    stretches = list({id(each): each for c in channels for _, each in c.waiting}.values())
    while stretches := [stretch for stretch in stretches if stretch.pieces]:
        states = [stretch.state for stretch in stretches]
        results = recognizer.recognize([stretch.pieces.popleft() for stretch in stretches], states)
        for stretch, state, rows in zip(stretches, states, results, strict=True):
            stretch.state = state
            stretch.rows.append(rows)
    for channel in channels:
        channel.settle(prompts)
