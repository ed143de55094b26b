"""Soft counts of keystrings: short runs of phonemes, wherever they fall among the words.

A keystring's *code* is its phoneme indices as the digits of a number in base 256.
"""

import numba
import numpy as np

from topicspot.arrays import Floats, Ints

LONGEST = 7
_MAX_OPEN = 4000
_MAX_ROWS = 24  # that one keystring may span


def decode(code: int) -> bytes:
    return code.to_bytes(8, "big").lstrip(b"\0")


def hard_rows(posteriors: Floats) -> Floats:
    """Keep only the likeliest phoneme of each row."""
    return np.asarray(np.eye(posteriors.shape[1])[posteriors.argmax(1)], np.float32)


def through_confusions(rows: Floats, confusion: Floats) -> Floats:
    """Turn beliefs about what was heard into beliefs about what was said.

    `confusion[heard, said]` counts substitutions. Row and column 0 are ignored: the thesis models
    neither insertions nor deletions.
    """
    said = np.zeros_like(rows)
    heard = rows[:, 1:] / rows[:, 1:].sum(1, keepdims=True)
    said[:, 1:] = heard @ (confusion[1:, 1:] / confusion[1:, 1:].sum(1, keepdims=True))
    return said


@numba.njit(cache=True, fastmath=True)
def count_keystrings(
    rows: Floats, n_counted: int, shortest: int, longest: int, floor: float
) -> tuple[Ints, Floats, int]:
    """Find the keystrings that end in `rows[n_counted:]` with a probability above `floor`.

    A keystring's probability is the product of its phonemes', and of column 0 in the rows that it
    passes over. Returns (code, first row, last row) for each, their probabilities, and the first
    row that the next call will need.
    """
    found = np.empty((16 * len(rows) + _MAX_OPEN, 3), np.int64)
    shares = np.empty(len(found), np.float32)
    open_, weights = np.empty((2, _MAX_OPEN, 2), np.int64), np.empty((2, _MAX_OPEN))
    likely = np.empty(rows.shape[1], np.int64)
    least, full = 256 ** (shortest - 1), 256 ** (longest - 1)
    n_found, n_open, old = 0, 1, 0
    for t, row in enumerate(rows):
        n_likely = 0
        for phone in range(len(row)):
            if row[phone] > floor:
                likely[n_likely] = phone
                n_likely += 1
        open_[old, 0, 0], open_[old, 0, 1], weights[old, 0] = 0, t, 1.0
        n_new, new = 1, 1 - old
        for index in range(n_open):
            prefix, start = open_[old, index, 0], open_[old, index, 1]
            for phone in likely[:n_likely]:
                weight = weights[old, index] * row[phone]
                if weight <= floor or not (prefix or phone):
                    continue
                code = prefix * 256 + phone if phone else prefix
                if phone and code >= least and t >= n_counted:
                    if n_found == len(found):
                        found = np.concatenate((found, found))
                        shares = np.concatenate((shares, shares))
                    found[n_found, 0], found[n_found, 1], found[n_found, 2] = code, start, t
                    shares[n_found] = weight
                    n_found += 1
                if code < full and n_new < _MAX_OPEN and t - start < _MAX_ROWS:
                    open_[new, n_new, 0], open_[new, n_new, 1] = code, start
                    weights[new, n_new] = weight
                    n_new += 1
        n_open, old = n_new, new
    needed = int(open_[old, 1:n_open, 1].min()) if n_open > 1 else len(rows)
    return found[:n_found], shares[:n_found], needed
