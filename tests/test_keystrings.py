import itertools
from collections import Counter

import numpy as np
import pytest

from topicspot.topics.keystrings import count_keystrings, decode, through_confusions

# The thesis's figures 3.4 and 4.1. Rows of CONFUSION are what was heard, columns what was said.
ALPHABET = ["", "ey", "f", "iy", "k", "ow", "p", "ae"]
CONFUSION = np.pad(
    [
        [14, 8, 3, 6, 7, 1, 4],
        [4, 22, 5, 4, 3, 4, 8],
        [4, 3, 25, 6, 3, 2, 7],
        [2, 5, 1, 11, 1, 7, 6],
        [5, 1, 5, 2, 18, 7, 5],
        [7, 8, 3, 5, 2, 14, 2],
        [3, 3, 7, 9, 4, 5, 30],
    ],
    (1, 0),
).astype(np.float32)
HEARD = np.eye(8, dtype=np.float32)[[ALPHABET.index(p) for p in ("p", "ow", "k", "ey", "ae")]]
POSTERIORS = np.array(
    [
        [0, 0, 0.08, 0.04, 0.17, 0, 0.67, 0.04],
        [0, 0.28, 0.07, 0.09, 0, 0.3, 0.05, 0.21],
        [0, 0.01, 0, 0, 0.96, 0, 0.03, 0],
        [0, 0.43, 0.01, 0.17, 0, 0.02, 0.16, 0.21],
        [0, 0, 0, 0.05, 0, 0.06, 0, 0.89],
    ],
    np.float32,
)


def encode(phones):
    return int.from_bytes(bytes(phones), "big")


def totals(rows, shortest, longest, floor=1e-12):
    found, shares, _ = count_keystrings(rows, 0, shortest, longest, floor)
    counts = Counter()
    for code, share in zip(found[:, 0].tolist(), shares.tolist(), strict=True):
        counts[code] += share
    return counts


@pytest.mark.parametrize(("rows", "expected"), [(HEARD, 2.1244e-3), (POSTERIORS, 3.7605e-3)])
def test_worked_examples_of_the_thesis(rows, expected):
    counts = totals(through_confusions(rows, CONFUSION), 3, 3)
    keystring = encode([ALPHABET.index(phone) for phone in ("f", "iy", "ey")])
    assert counts[keystring] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_soft_counts_are_the_expected_counts_over_all_readings(seed):
    rows = np.random.default_rng(seed).dirichlet([0.7] * 3, 6).astype(np.float32)
    expected = Counter()
    for reading in itertools.product(range(3), repeat=len(rows)):
        phones = [phone for phone in reading if phone]
        for size in (2, 3):
            for at in range(len(phones) - size + 1):
                expected[encode(phones[at : at + size])] += rows[range(6), reading].prod()
    assert totals(rows, 2, 3) == pytest.approx(expected, rel=1e-4)


def test_codes_spell_their_phonemes():
    assert list(decode(encode([39, 1, 200, 7]))) == [39, 1, 200, 7]
