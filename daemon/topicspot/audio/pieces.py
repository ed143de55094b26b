"""Cuts the speech on a channel into the pieces that a recogniser takes.

Where the cuts fall depends on the samples alone, never on how they arrived.
"""

from dataclasses import dataclass, replace

import numpy as np

from topicspot.arrays import Floats
from topicspot.audio import FRAMES_PER_SECOND, HOP, RATE
from topicspot.audio.gate import HANGOVER, SpeechGate

CONTEXT = 4  # frames of extra audio either side of a piece, for windows and convolutions
_MARGIN = 20  # frames of quiet kept before and after speech


@dataclass(frozen=True)
class Framing:
    """How many 10 ms frames a recogniser takes at once, and how many more it wants to see."""

    chunk: int
    lookahead: int


@dataclass(frozen=True)
class Piece:
    """Part of a stretch of speech or, with no frames, word that time has passed in silence."""

    samples: Floats  # CONTEXT, then n_frames, then any lookahead, then CONTEXT
    start: int  # the first frame, counted from the start of the channel
    n_frames: int
    last: bool  # a pause follows
    until: float  # seconds of audio that had come when the piece was complete


class Cutter:
    def __init__(self, framing: Framing) -> None:
        self._framing = framing
        self._gate = SpeechGate()
        self._samples = np.zeros(CONTEXT * HOP, np.float32)
        self._first = -CONTEXT  # the frame at which _samples starts
        self.n_samples = 0
        self._gated = 0  # frames that the gate has seen
        self._speaking = False
        self._next = 0  # the first frame that is in no piece yet
        self._reported = 0  # when the last piece was complete

    def feed(self, samples: Floats) -> list[Piece]:
        self._samples = np.concatenate([self._samples, samples])
        self.n_samples += len(samples)
        begin, end = self._gated, self.n_samples // HOP
        if begin == end:
            return []
        is_open = self._gate.feed(self._between(begin, end).reshape(-1, HOP))
        pieces: list[Piece] = []
        at = 0
        while at < len(is_open):
            differs = is_open[at:] != self._speaking
            change = int(differs.argmax())
            if not differs[change]:
                break
            at += change
            self._advance(begin + at, pieces)
            if self._speaking:
                pieces.append(self._close(begin + at - HANGOVER + _MARGIN, begin + at))
            else:
                self._speaking, self._next = True, max(begin + at - _MARGIN, self._next)
        self._advance(end, pieces)
        self._gated = end
        keep = (self._next if self._speaking else max(end - _MARGIN, self._next)) - CONTEXT
        self._samples, self._first = self._samples[(keep - self._first) * HOP :].copy(), keep
        return pieces

    def finish(self) -> list[Piece]:
        """Return the speech that is waiting, as at the end of the call. More may still be fed."""
        if not self._speaking:
            return []
        held, self._samples = self._samples, np.pad(self._samples, (0, CONTEXT * HOP))
        piece, self._samples = self._close(self._gated, self._gated), held
        return [replace(piece, until=self.n_samples / RATE)]

    def _between(self, begin: int, end: int) -> Floats:
        return self._samples[(begin - self._first) * HOP : (end - self._first) * HOP]

    def _advance(self, now: int, pieces: list[Piece]) -> None:
        """Add the pieces that are complete by frame `now`, the gate having stayed as it is."""
        chunk, ahead = self._framing.chunk, self._framing.lookahead + CONTEXT
        while self._speaking and (due := self._next + chunk + ahead) <= now:
            samples = self._between(self._next - CONTEXT, due)
            pieces.append(Piece(samples, self._next, chunk, False, due / FRAMES_PER_SECOND))
            self._next, self._reported = self._next + chunk, due
        while not self._speaking and (due := self._reported + FRAMES_PER_SECOND) <= now:
            pieces.append(Piece(self._samples[:0], due, 0, True, due / FRAMES_PER_SECOND))
            self._reported = due

    def _close(self, end: int, now: int) -> Piece:
        start, end = self._next, max(end, self._next)
        self._speaking, self._next, self._reported = False, end, now
        samples = self._between(start - CONTEXT, end + CONTEXT)
        return Piece(samples, start, end - start, True, now / FRAMES_PER_SECOND)
