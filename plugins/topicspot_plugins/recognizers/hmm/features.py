"""LPC cepstra and energy, with a running mean taken off. Features are a projection of those."""

import numba
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from topicspot.arrays import Floats
from topicspot.audio import HOP
from topicspot.audio.mel import pre_emphasise
from topicspot.audio.pieces import CONTEXT, Framing, Piece

FRAMING = Framing(chunk=100, lookahead=26)
WINDOW = 160
ORDER = 12
N_CEPSTRA = 13  # the first is the logarithm of the energy
REACH = 5  # frames either side that a feature may draw on
N_SPLICED = (2 * REACH + 1) * N_CEPSTRA
_HAMMING = np.hamming(WINDOW).astype(np.float32)
_WHITE_NOISE = 3e-3  # share of the energy; it keeps poles off the edges of the line's pass band
_LEAST_ENERGY = 1e-9
_QUIETEST = -9.0  # energy against the mean; digital silence is no quieter than this
_MEAN_HALF_LIFE = 1000  # frames
_THESIS_CEPSTRA = 10


@numba.njit(cache=True, fastmath=True)
def _cepstra(samples: Floats, window: Floats, white_noise: float, order: int) -> Floats:
    cepstra = np.zeros(((len(samples) - WINDOW) // HOP + 1, N_CEPSTRA), np.float32)
    frame = np.zeros(WINDOW + order, np.float32)
    lags, poles, old = np.zeros(order + 1), np.zeros(max(order + 1, N_CEPSTRA)), np.zeros(order + 1)
    for t, out in enumerate(cepstra):
        for at in range(WINDOW):
            frame[at] = samples[t * HOP + at] * window[at]
        for lag in range(order + 1):
            total, shifted = np.float32(0), frame[lag:]
            for at in range(WINDOW):
                total += frame[at] * shifted[at]
            lags[lag] = total
        error = lags[0] * (1 + white_noise) + _LEAST_ENERGY
        out[0] = np.log(error)
        for size in range(1, order + 1):  # Levinson and Durbin's recursion
            reflection = lags[size]
            for at in range(1, size):
                old[at] = poles[at]
                reflection -= poles[at] * lags[size - at]
            poles[size] = reflection = reflection / error
            for at in range(1, size):
                poles[at] -= reflection * old[size - at]
            error *= 1 - reflection**2
        for n in range(1, N_CEPSTRA):
            value = poles[n]
            for at in range(1, n):
                value += at / n * out[at] * poles[n - at]
            out[n] = value
    return cepstra


def lpc_cepstra(samples: Floats) -> Floats:
    """Return (n_frames, N_CEPSTRA) for each whole Hamming frame. The first sample is history."""
    emphasised = np.ascontiguousarray(pre_emphasise(samples), np.float32)
    return _cepstra(emphasised, _HAMMING, _WHITE_NOISE, ORDER)


def splice(cepstra: Floats) -> Floats:
    """Return each frame amid its neighbours, less REACH frames at either end: (n, N_SPLICED)."""
    return sliding_window_view(cepstra.ravel(), N_SPLICED)[::N_CEPSTRA].copy()


def delta_projection() -> Floats:
    """Return the thesis's features, ten cepstra and their deltas, as (N_SPLICED, 20)."""
    offsets = np.arange(-REACH, REACH + 1)
    taps = (offsets == 0, offsets * (np.abs(offsets) <= 2) / 10)
    chosen = np.eye(N_CEPSTRA, _THESIS_CEPSTRA)
    return np.hstack([np.kron(tap[:, None], chosen) for tap in taps]).astype(np.float32)


class FrontEnd:
    """One channel's running mean, and how far into the present stretch of speech it has come."""

    def __init__(self) -> None:
        self._sum, self._weight = np.zeros(N_CEPSTRA), 0.0
        self._mean: Floats | None = None
        self.ahead = 0  # frames of the next piece that the last one's lookahead has given

    def feed(self, piece: Piece) -> Floats:
        """Return the frames that no earlier piece gave, lookahead and all."""
        margin = (WINDOW - HOP) // 2
        first, end = (CONTEXT + self.ahead) * HOP, len(piece.samples) - CONTEXT * HOP
        self.ahead = 0 if piece.last else FRAMING.lookahead
        if end <= first:
            return np.zeros((0, N_CEPSTRA), np.float32)
        cepstra = lpc_cepstra(piece.samples[first - margin - 1 : end + margin])
        # Loud frames count most, so that the mean does not depend on the share of silence.
        weights = np.exp(cepstra[:, 0] / 4)
        kept = 0.5 ** (len(cepstra) / _MEAN_HALF_LIFE)
        self._sum = kept * self._sum + weights @ cepstra
        self._weight = kept * self._weight + float(weights.sum())
        mean = self._sum / self._weight
        cepstra -= np.linspace(mean if self._mean is None else self._mean, mean, len(cepstra))
        self._mean = mean
        cepstra[:, 0] = cepstra[:, 0].clip(_QUIETEST)
        return cepstra
