"""Two quick passes over an index's symbols. Each gives every cell's best score, and its row."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numba
import numpy as np

from topicspot.arrays import Floats, Ints
from topicspot.keywords.entries import CELL, n_levels, quantise
from topicspot.keywords.hearing import load_hearing
from topicspot.keywords.terms import Phones
from topicspot.recognizer.profile import load_profile

_UNIT = 16  # scores are whole numbers, with so many to each natural logarithm
_BLOCK, _LEAD = 256 * CELL, 2 * CELL  # rows at once, and before them
LONGEST = 12  # phonemes that the HMM takes
_NEVER = -60


@dataclass(frozen=True)
class DiscreteHmm:
    """Treats the recogniser as a vector quantiser: each phoneme is a state that emits symbols.

    It is trained by counting along the profile's alignment. Scores are log likelihood ratios to
    the symbols' own frequencies.
    """

    emission: Floats  # (n_phones, 256); row 0 is for a symbol that is inserted
    deletion: Floats  # (n_phones,)

    def scan(self, symbols: Ints, phones: Phones) -> tuple[Floats, Ints]:
        states = list(phones[-LONGEST:])
        tables = self.emission[states], self.emission[0], self.deletion[states]
        best = _viterbi(symbols, *(np.round(_UNIT * t).astype(np.int16) for t in tables))
        return (best // CELL).astype(np.float32) / _UNIT, best % CELL


@cache
def load_hmm(profile_path: Path) -> DiscreteHmm:
    profile = load_profile(profile_path)
    n_phones, heard = profile.posteriors.shape[1], profile.posteriors[:, 0] < 1
    counts = np.zeros((n_phones, 256))
    np.add.at(counts, (profile.said[heard], quantise(profile.posteriors[heard])), 1)
    overall = (counts.sum(0) + 1) / (counts.sum() + 256)
    counts += 30 * overall
    emission = np.log(counts / counts.sum(1, keepdims=True) / overall)
    emission[0] += np.log(counts[0].sum() / counts.sum())
    emission[:, 0] = _NEVER
    return DiscreteHmm(emission, load_hearing(profile_path).deletion)


@numba.njit(cache=True)
def _viterbi(symbols: Ints, emission: Ints, insertion: Ints, deletion: Ints) -> Ints:
    """Return each cell's best score times CELL, plus the row at which it ends.

    One symbol at most is inserted at a time, so a state depends only on the state before it, and
    is computed for a whole block in a loop that vectorises.
    """
    best = np.empty(len(symbols) // CELL, np.int32)
    size = _LEAD + _BLOCK
    block, inserted = np.empty(size, np.uint8), np.empty(size, np.int16)
    emitted, old, new = np.empty(size, np.int16), np.empty(size, np.int16), np.empty(size, np.int16)
    for start in range(0, len(symbols), _BLOCK):
        taken, lead = symbols[max(start - _LEAD, 0) : start + _BLOCK], _LEAD * (start == 0)
        block[:] = 0
        for at in range(len(taken)):
            block[np.uint64(lead + at)] = taken[at]
        for at in range(size):
            inserted[at] = insertion[block[at]]
        old[:] = 0
        for state in range(len(emission)):
            table, missed = emission[state], deletion[state]
            for at in range(size):
                emitted[at] = table[block[at]]
            new[:2] = _NEVER * _UNIT
            for at in range(size - 2):
                before = max(old[at + 1], np.int16(old[at] + inserted[at + 1]))
                new[at + 2] = max(
                    np.int16(before + emitted[at + 2]), np.int16(old[at + 2] + missed)
                )
            old, new = new, old
        for cell in range(min(_BLOCK, len(symbols) - start) // CELL):
            scores, top = old[_LEAD + cell * CELL :], np.int32(-(1 << 30))
            for at in range(CELL):
                top = max(top, np.int32(scores[at] * CELL + at))
            best[start // CELL + cell] = top
    return best


def scan_vectors(symbols: Ints, phones: Phones, n_phones: int) -> tuple[Floats, Ints]:
    """The vector-space baseline: the share of the term's 1-, 2- and 3-grams that a window of its
    length holds, weighted 1, 2 and 3."""
    return _shared_grams(symbols, np.array(phones), n_levels(n_phones))


@numba.njit(cache=True)
def _shared_grams(symbols: Ints, phones: Ints, levels: int) -> tuple[Floats, Ints]:
    n = len(phones)
    best = np.zeros(len(symbols) // CELL, np.float32)
    rows = np.zeros(len(best), np.int32)
    seen = np.full((3, n), -2 * n)  # the last row at which the gram that ends at each place ended
    for row in range(len(symbols)):
        phone, score = symbols[row] // levels, 0.0
        if not phone:
            seen[:] = -2 * n
            continue
        for at in range(n - 1, -1, -1):
            for size in range(min(3, at + 1) - 1, -1, -1):
                if phones[at] == phone and (not size or seen[size - 1, at - 1] == row - 1):
                    seen[size, at] = row
                if row - seen[size, at] + size <= n:
                    score += (size + 1) / (n - size)
        score /= 6 if n > 2 else 3
        if score > best[row // CELL]:
            best[row // CELL], rows[row // CELL] = score, row % CELL
    return best, rows
