"""Finds which frames belong to which state of the phonemes that were said."""

from collections.abc import Sequence

import numba
import numpy as np

from topicspot.arrays import Bools, Floats, Ints
from topicspot_plugins.recognizers.hmm.gaussians import component_scores, expand, mix
from topicspot_plugins.recognizers.hmm.model import N_STATES, NEXT, SKIP, STAY, Model
from topicspot_plugins.recognizers.hmm.training.corpus import Utterance

_NEVER = -1e30
_SILENCE_COST = 3.0  # or silences would take the closures of stops


@numba.njit(cache=True, fastmath=True)
def _force(scores: Floats, columns: Ints, moves: Floats, optional: Bools) -> tuple[Ints, float]:
    """Return the frames in each state of a chain of phonemes, and the score of that path."""
    n_frames, n = len(scores), len(columns)
    steps = np.zeros((n_frames, n, N_STATES), np.int8)  # how many states back the path came from
    best = np.full((n, N_STATES), _NEVER)
    for at in range(1 + optional[0]):
        best[at, 0] = scores[0, columns[at, 0]]
    for t in range(1, n_frames):
        # No phoneme is shorter than two frames, but every second one may be passed over.
        for at in range(min(t + 2, n) - 1, max(n - 3 - (n_frames - t), -1), -1):
            first, middle, last = best[at, 0], best[at, 1], best[at, 2]
            score, step = last + moves[at, 2, STAY], 0
            if middle + moves[at, 1, NEXT] > score:
                score, step = middle + moves[at, 1, NEXT], 1
            if first + moves[at, 0, SKIP] > score:
                score, step = first + moves[at, 0, SKIP], 2
            best[at, 2], steps[t, at, 2] = score + scores[t, columns[at, 2]], step
            stay, arrive = middle + moves[at, 1, STAY], first + moves[at, 0, NEXT]
            best[at, 1] = max(stay, arrive) + scores[t, columns[at, 1]]
            steps[t, at, 1] = arrive > stay
            score, step = first + moves[at, 0, STAY], 0
            if at:
                arrive = best[at - 1, 2] + moves[at - 1, 2, NEXT] - _SILENCE_COST * optional[at]
                if arrive > score:
                    score, step = arrive, 1
            if at > 1 and optional[at - 1] and best[at - 2, 2] + moves[at - 2, 2, NEXT] > score:
                score, step = best[at - 2, 2] + moves[at - 2, 2, NEXT], 1 + N_STATES
            best[at, 0], steps[t, at, 0] = score + scores[t, columns[at, 0]], step
    end = n - 2 if optional[n - 1] and best[n - 2, 2] > best[n - 1, 2] else n - 1
    lengths, state = np.zeros((n, N_STATES), np.int64), end * N_STATES + 2
    for t in range(n_frames - 1, -1, -1):
        lengths[state // N_STATES, state % N_STATES] += 1
        state -= steps[t, state // N_STATES, state % N_STATES]
    return lengths, best[end, 2]


def in_context(table: Ints, phones: Ints) -> Ints:
    """Look each state of `phones` up in a table that is laid out as `Model.densities` is."""
    padded = np.concatenate([[0], phones, [0]])
    neighbours = np.stack([padded[:-2], padded[:-2], padded[2:]], 1)
    return np.asarray(table[phones[:, None], np.arange(N_STATES), neighbours])


def by_frame(table: Ints, utterances: Sequence[Utterance]) -> Ints:
    """Return the entry of such a table for each frame, as the utterances are aligned now."""
    return np.concatenate(
        [np.repeat(in_context(table, u.phones), u.lengths.ravel()) for u in utterances]
    )


def realign(model: Model, utterances: Sequence[Utterance]) -> float:
    """Return the score of a frame. Context models keep the silences that were found before."""
    moves, total = np.log(model.moves.clip(1e-30)), 0.0
    has_contexts = np.ptp(model.densities, axis=2).any()
    for utterance in utterances:
        phones = utterance.phones if has_contexts else utterance.script
        used, columns = np.unique(in_context(model.densities, phones), return_inverse=True)
        terms = expand(utterance.features(model.projection))
        scores = mix(component_scores(terms, model.mixtures.coefficients.take(used, 1)))
        optional = (phones == 0) & ~has_contexts
        lengths, score = _force(scores, columns.reshape(-1, N_STATES), moves[phones], optional)
        present = lengths.any(1)
        utterance.phones, utterance.lengths = phones[present], lengths[present]
        total += score
    return total / sum(utterance.n_frames for utterance in utterances)
