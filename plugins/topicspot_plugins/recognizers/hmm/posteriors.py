"""The probability of every phoneme in each segment that the decoder found."""

import numba
import numpy as np

from topicspot.arrays import Floats, Ints
from topicspot_plugins.recognizers.hmm.loop import LONGEST, Loop
from topicspot_plugins.recognizers.hmm.model import NEXT, SKIP, STAY


@numba.njit(cache=True, fastmath=True)
def _fit(scores: Floats, densities: Ints, moves: Floats, before: int, after: int) -> float:
    """Return the score of the best way through one phoneme's HMM, between two neighbours."""
    a, b, c = densities[0, before], densities[1, before], densities[2, after]
    first, middle, last = float(scores[0, a]), -1e30, -1e30
    for t in range(1, len(scores)):
        arriving = max(first + moves[0, SKIP], middle + moves[1, NEXT])
        last = max(arriving, last + moves[2, STAY]) + scores[t, c]
        middle = max(first + moves[0, NEXT], middle + moves[1, STAY]) + scores[t, b]
        first += moves[0, STAY] + scores[t, a]
    return float(last + moves[2, NEXT]) if len(scores) > 1 else first


@numba.njit(cache=True)
def segment_rows(
    loop: Loop,
    densities: Ints,
    moves: Floats,
    sharpness: float,
    scores: Floats,
    nodes: Ints,
    bounds: Ints,
    first: int,
    n_rows: int,
) -> Floats:
    """Return a row of posteriors for every second frame from `first`. `moves` are logarithms.

    A segment's posterior is Bayes' rule over the phonemes' HMMs, with the prior that its
    neighbours give. Frames are far from independent, so the scores are flattened first.
    """
    n_phones = len(densities)
    rows, fits = np.zeros((n_rows, n_phones), np.float32), np.empty(n_phones)
    rows[:, 0] = 1
    for at in range(len(bounds) - 1):
        begin, end = bounds[at], bounds[at + 1]
        low, high = max((begin - first + 1) // 2, 0), min((end - first + 1) // 2, n_rows)
        chosen = loop.phone[nodes[begin]]
        if low >= high or chosen == 0:
            continue
        before = int(loop.phone[nodes[begin - 1]]) if begin else 0
        after = int(loop.phone[nodes[end]]) if end < len(nodes) else 0
        for phone in range(n_phones):
            fits[phone] = _fit(scores[begin:end], densities[phone], moves[phone], before, after)
            fits[phone] += loop.follows[before, phone] + loop.follows[phone, after]
            fits[phone] += loop.lasts[phone, min(end - begin, LONGEST)]
        # A rival can seem better only because the neighbours were not scored again beside it.
        shares = np.exp(np.minimum(fits - fits[chosen], -0.1) * sharpness / np.sqrt(end - begin))
        shares[chosen] = 1
        # Merging multiplies the rows' chances of silence, so each gets a root of the segment's.
        silence = (shares[0] / shares.sum()) ** (1 / max((end - begin) // 2, 1))
        shares[1:] *= (1 - silence) / shares[1:].sum()
        shares[0] = silence
        for row in range(low, high):
            for phone in range(n_phones):
                rows[row, phone] = shares[phone]
    return rows
