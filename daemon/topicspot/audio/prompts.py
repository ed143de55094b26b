"""Finds where known recordings are being played, by their sound and not by their words.

The signs of changes in the spectrum propose places in the recordings, as in Haitsma and Kalker's
audio fingerprint, and the changes themselves confirm one. They survive codecs, filters and gain.
"""

import hashlib
from collections.abc import Sequence
from functools import cache

import numba
import numpy as np

from topicspot.arrays import Bools, Floats, Ints
from topicspot.audio import HOP, RATE
from topicspot.audio.mel import power_spectra

_WINDOW = 256
_MARGIN = 3  # frames at either end that give no change of their own
LEAD = _WINDOW // 2 + _MARGIN * HOP  # samples before the centre of the first frame that does
_N_BANDS, _BITS = 34, 16
_FLOOR = 1e-3  # of the strongest band within a second: anything weaker may be the line's noise
_APART = 200  # frames between two recordings, which is more than a piece's length
_MOST_ALIKE = 32  # places with one fingerprint
_N_TRIED = 6
_REACH = 15  # frames either side, over which likeness is judged
_ALIKE = 0.8
_LEAST_RUN = 60  # frames; a shorter match must explain all that it overlaps
_LEAST_CHANGE = 25.0


@cache
def _bands() -> Floats:
    edges = np.geomspace(500, 3600, _N_BANDS + 2) - 200
    hertz = np.fft.rfftfreq(_WINDOW, 1 / RATE)[:, None]
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    triangles = np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak)).clip(0)
    return np.asarray(triangles * peak / 1000, np.float32)  # speech is weaker in the higher bands


@numba.njit(cache=True, fastmath=True)
def _changes(power: Floats) -> tuple[Floats, Ints]:
    """Return how each band's level changes around each frame, and a fingerprint, or -1."""
    smooth = power[:-2] + power[1:-1] + power[2:]
    peaks = np.array([row.max() for row in smooth])
    changes = np.zeros((max(len(power) - 2 * _MARGIN, 0), _N_BANDS), np.float32)
    prints = np.full(len(changes), -1)
    for t, row in enumerate(changes):
        floor = np.float32(_FLOOR * peaks[max(t - 48, 0) : t + 52].max() + 1e-9)
        for band in range(_N_BANDS):
            row[band] = np.log((smooth[t + 4, band] + floor) / (smooth[t, band] + floor))
        if np.abs(row).sum() > 0.1 * _N_BANDS:
            prints[t] = 0
            for bit in range(_BITS):
                below, above = row[2 * bit] + row[2 * bit + 1], row[2 * bit + 2] + row[2 * bit + 3]
                prints[t] |= (below > above) << bit
    return changes, prints


def _describe(samples: Floats) -> tuple[Floats, Ints]:
    return _changes(power_spectra(samples, _WINDOW) @ _bands())


@numba.njit(cache=True, fastmath=True)
def _matching(heard: Floats, known: Floats, inside: Bools, expected: bool) -> Bools:
    """Return the frames in which the two agree, if that was expected or goes on long enough."""
    sums = np.zeros((len(heard) + 1, 3))
    for t in range(len(heard)):
        sums[t + 1] = sums[t]
        for band in range(_N_BANDS if inside[t] else 0):
            sums[t + 1, 0] += heard[t, band] * known[t, band]
            sums[t + 1, 1] += heard[t, band] ** 2
            sums[t + 1, 2] += known[t, band] ** 2
    alike = np.zeros(len(heard), np.bool_)
    for t in range(len(heard)):
        both, own, other = sums[min(t + _REACH + 1, len(heard))] - sums[max(t - _REACH, 0)]
        alike[t] = inside[t] and both + 1 > _ALIKE * (own + other) / 2
    long_enough = alike.sum() >= min(_LEAST_RUN, 0.9 * inside.sum())
    return alike & (expected or (long_enough and (known[alike] ** 2).sum() > _LEAST_CHANGE))


@numba.njit(cache=True)
def _find(
    heard: Floats,
    prints: Ints,
    known: Floats,
    inside: Bools,
    starts: Ints,
    places: Ints,
    expected: int,
) -> tuple[Bools, int]:
    proposed = [
        place - t
        for t, key in enumerate(prints)
        if key >= 0 and starts[key + 1] - starts[key] <= _MOST_ALIKE
        for place in places[starts[key] : starts[key + 1]]
    ]
    offsets = np.sort(np.array(proposed, np.int64))
    firsts = np.searchsorted(offsets, np.unique(offsets))
    votes = np.searchsorted(offsets, offsets[firsts], "right") - firsts
    found, best, most = np.zeros(len(heard), np.bool_), expected, 0
    for at in np.append(np.array([expected]), offsets[firsts[np.argsort(-votes)[:_N_TRIED]]]):
        end = at + len(heard)
        if at >= 0 and end <= len(known):
            alike = _matching(heard, known[at:end], inside[at:end], at == expected)
            found |= alike
            if alike.sum() > most:
                best, most = at, int(alike.sum())
    return found, best


class Prompts:
    def __init__(self, recordings: Sequence[Floats]) -> None:
        """Each recording is mono, at 8 kHz."""
        gap = np.zeros((_APART, _N_BANDS), np.float32), np.full(_APART, -2)
        parts = [gap]
        for samples in recordings:
            for shift in (0, HOP // 2):  # a call's frames can fall anywhere between ours
                parts += [_describe(np.pad(samples, (LEAD - shift, LEAD + HOP))), gap]
        self._known: Floats = np.concatenate([bands for bands, _ in parts])
        prints = np.concatenate([prints for _, prints in parts])
        self.digest = hashlib.sha256(prints.tobytes()).hexdigest()[:16]
        self._inside, self._places = prints != -2, np.argsort(prints)
        self._starts = np.searchsorted(prints[self._places], np.arange(2**_BITS + 1))

    def heard_in(self, samples: Floats, expected: int) -> tuple[Bools, int]:
        """Say of each frame whether a prompt is all that it holds, and where the first one lies.

        The frames begin `LEAD` samples in. Give a second or so at a time. `expected` is where the
        first would lie if the last match went on.
        """
        if len(samples) < 2 * LEAD:
            return np.zeros(0, np.bool_), expected
        bands, prints = _describe(samples)
        return _find(bands, prints, self._known, self._inside, self._starts, self._places, expected)
