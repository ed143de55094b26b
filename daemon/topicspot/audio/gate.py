"""Tells speech from silence by energy, against a floor that follows the line's noise."""

import numba
import numpy as np

from topicspot.arrays import Bools, Floats
from topicspot.audio import HOP

HANGOVER = 45  # frames that the gate stays open after the last sound
_PATIENCE = 120  # frames that it stays open on sounds that are too weak to open it
_SLOT, _SLOTS = 25, 10  # the floor and the peak are taken over ten slots of a quarter second
_LOWEST_FLOOR = 10 ** (-74 / 10)
_FIRST_FLOOR = 10 ** (-56 / 10)
_DIGITAL_SILENCE = 1e-10
_FRAME, _SMOOTHED, _SINCE_WEAK, _SINCE_STRONG = range(4)


@numba.njit(cache=True, fastmath=True)
def _gate(frames: Floats, state: Floats, lows: Floats, highs: Floats) -> Bools:
    is_open = np.zeros(len(frames), np.bool_)
    for index in range(len(frames)):
        total = squares = 0.0
        for offset in range(HOP):
            sample = float(frames[index, offset])
            total += sample
            squares += sample * sample
        variance = squares / HOP - (total / HOP) ** 2
        energy = 0.0
        # Lost packets and muted lines say nothing about the noise that will come back.
        if variance > _DIGITAL_SILENCE:
            count = int(state[_FRAME])
            energy = state[_SMOOTHED] = 0.7 * state[_SMOOTHED] + 0.3 * variance
            slot = count // _SLOT % _SLOTS
            if count % _SLOT == 0:
                lows[slot] = highs[slot] = energy
            lows[slot], highs[slot] = min(lows[slot], energy), max(highs[slot], energy)
            state[_FRAME] += 1
        floor = max(float(lows.min()), _LOWEST_FLOOR)
        lower = min(0.03 * (float(highs.max()) - floor) + floor, 4 * floor)
        upper = max(2 * lower, 4 * floor)
        state[_SINCE_WEAK] += 1
        state[_SINCE_STRONG] += 1
        if energy > upper:
            state[_SINCE_WEAK] = state[_SINCE_STRONG] = 0
        elif energy > max(lower, 2.5 * floor) and state[_SINCE_WEAK] <= HANGOVER:
            if state[_SINCE_STRONG] < _PATIENCE:
                state[_SINCE_WEAK] = 0
        is_open[index] = state[_SINCE_WEAK] <= HANGOVER
    return is_open


class SpeechGate:
    """Opens above an upper threshold, and closes a while after the energy leaves a lower one."""

    def __init__(self) -> None:
        self._state = np.array([0, _FIRST_FLOOR, np.finfo(np.float32).max, 0], np.float64)
        self._lows = np.full(_SLOTS, _FIRST_FLOOR)
        self._highs = np.zeros(_SLOTS)

    def feed(self, frames: Floats) -> Bools:
        """Return whether the gate is open in each row of `frames`, shape (n_frames, HOP)."""
        return _gate(frames, self._state, self._lows, self._highs)
