"""Viterbi decoding of the loop, a few frames at a time."""

import numba
import numpy as np

from topicspot.arrays import Floats, Ints
from topicspot_plugins.recognizers.hmm.loop import LONGEST, Loop


@numba.njit(cache=True, fastmath=True)
def _advance(loop: Loop, scores: Floats, best: Floats, ages: Ints, fresh: bool) -> Ints:
    """Move each node's `best` score, and the age of its phoneme, over (n_frames, n_densities).

    Returns the source of the best arc into each node, in each frame.
    """
    phone, density, start, final, first_arc, source, arc_score, _, lasts = loop
    n = len(phone)
    sources = np.empty((len(scores), n), np.uint16)
    offers, old_ages = np.zeros(2 * n, np.float32), np.zeros(2 * n, np.uint8)
    for t in range(len(scores)):
        if fresh and t == 0:
            for node in range(n):
                best[node], ages[node], sources[0, node] = (
                    start[node] + scores[0, density[node]],
                    1,
                    n,
                )
            continue
        top = best.max()
        for node in range(n):
            offers[node], old_ages[node] = best[node] - top, ages[node]
            if final[node]:
                offers[n + node] = offers[node] + lasts[phone[node], ages[node]]
        for node in range(n):
            highest, winner = np.float32(-3e38), np.uint16(0)
            for arc in range(first_arc[node], first_arc[node + 1]):
                offer = offers[source[arc]] + arc_score[arc]
                winner = source[arc] if offer > highest else winner
                highest = max(highest, offer)
            best[node], sources[t, node] = highest + scores[t, density[node]], winner
            ages[node] = min(old_ages[winner] + 1, LONGEST)
    return sources


@numba.njit(cache=True)
def _trace(sources: Ints, node: int) -> tuple[Ints, Ints]:
    n_frames, n = sources.shape
    nodes, begins = np.empty(n_frames, np.int64), np.ones(n_frames + 1, np.bool_)
    for t in range(n_frames - 1, -1, -1):
        nodes[t], begins[t] = node, sources[t, node] >= n or t == 0
        node = sources[t, node] % n
    return nodes, np.flatnonzero(begins)


class Decoder:
    """One stretch of speech. It remembers the frames that it is told to, and no more."""

    def __init__(self, loop: Loop) -> None:
        self._loop, self._fresh = loop, True
        self._best = np.zeros(len(loop.phone), np.float32)
        self._ages = np.zeros(len(loop.phone), np.uint8)
        self._sources: Ints = np.zeros((0, len(loop.phone)), np.uint16)

    def feed(self, scores: Floats) -> None:
        """Take each density's score in the next frames."""
        new = _advance(self._loop, scores, self._best, self._ages, self._fresh)
        self._sources = np.concatenate([self._sources, new])
        self._fresh = self._fresh and not len(scores)

    def path(self) -> tuple[Ints, Ints]:
        """Return the best node in each remembered frame, and the bounds of the phonemes."""
        return _trace(self._sources, int(self._best.argmax()))

    def forget(self, n_frames: int) -> None:
        self._sources = self._sources[n_frames:].copy()
