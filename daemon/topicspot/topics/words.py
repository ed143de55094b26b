"""Soft counts of whole words: forward-backward over a pruned lattice. No transcript is formed.

A *boundary* b lies before row b of the posteriors. An *arc* is a word between two boundaries, and
is kept under the one at which it ends.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from topicspot.arrays import Floats, Ints
from topicspot.topics.tokens import MAX_TOKENS, Search, find_sorted, step_tokens
from topicspot.topics.tree import Tree

_MAX_ARCS = 8  # at one boundary
_LAG, _MAX_LAG = 3, 24  # rows that are held back, because what follows may change their words
_LONGEST = 64  # rows that a word may be under way for
_FAINTEST = 0.005


class Lattice(NamedTuple):
    """The end of a stretch of speech, as far back as the words that are not yet counted reach."""

    n_arcs: Ints  # (n_boundaries,)
    mass: Floats  # (n_boundaries,): the sum of `forward`
    words: Ints  # (n_boundaries, _MAX_ARCS); 0 is a phoneme that belongs to no word
    sizes: Ints  # the same, in rows
    forward: Floats  # the same
    links: Floats  # (n_boundaries, _MAX_ARCS, _MAX_ARCS): an arc's weight after each one before it
    tokens: Floats  # at the last boundary
    settled: int  # the arcs up to this boundary are counted


def _opening() -> Lattice:
    ids, weights = np.zeros((1, _MAX_ARCS), np.int64), np.eye(1, _MAX_ARCS)
    links = np.zeros((1, _MAX_ARCS, _MAX_ARCS))
    return Lattice(np.ones(1, np.int64), np.ones(1), ids, ids, weights, links, np.zeros((1, 3)), 0)


OPENING = _opening()  # after a pause


@numba.njit(cache=True)
def _longer(values: NDArray[Any], n_more: int) -> NDArray[Any]:
    longer = np.empty((len(values) + n_more, *values.shape[1:]), values.dtype)
    target = longer.reshape(-1)
    for at, value in enumerate(values.reshape(-1)):
        target[at] = value
    return longer


@numba.njit(cache=True, fastmath=True)
def _extend(tree: Tree, search: Search, old: Lattice, rows: Floats) -> Lattice:
    """The forward pass over more rows."""
    phone, first_child, promise, first_word, tree_word, word_weight = tree[:6]
    unigram, backoff, pair_starts, followers, bigram = tree[6:]
    n = len(rows)
    n_arcs, mass = _longer(old.n_arcs, n), _longer(old.mass, n)
    words, sizes = _longer(old.words, n), _longer(old.sizes, n)
    forward, links = _longer(old.forward, n), _longer(old.links, n)
    tokens, count, trial = np.empty((3, MAX_TOKENS, 3)), len(old.tokens), np.empty(_MAX_ARCS)
    tokens[0, :count], tokens[2, :, 0] = old.tokens, 0
    for end, row in enumerate(rows, len(mass) - len(rows)):
        tokens[0, 0, 0], tokens[0, 0, 1], tokens[0, 0, 2] = 0, end - 1, mass[end - 1]
        count, scale = step_tokens(phone, first_child, promise, search, row, tokens, count)
        filler = scale * search.filler * (1 + 30 * row[0])
        n_arcs[end], words[end, 0], sizes[end, 0] = 1, 0, 1
        links[end, 0, :] = filler
        best = forward[end, 0] = mass[end - 1] * filler
        for token in range(1, count):
            node, start = int(tokens[0, token, 0]), int(tokens[0, token, 1])
            for entry in range(first_word[node], first_word[node + 1]):
                word, weight = tree_word[entry], tokens[0, token, 2] * word_weight[entry]
                if weight * unigram[word] < max(best * search.arc_beam, search.token_beam):
                    continue
                total = 0.0
                for arc in range(n_arcs[start]):
                    trial[arc] = 0.0
                    if forward[start, arc] > mass[start] * search.arc_beam:
                        last = words[start, arc]
                        pair = find_sorted(
                            followers, pair_starts[last], pair_starts[last + 1], word
                        )
                        follows = bigram[pair] if pair >= 0 else backoff[last] * unigram[word]
                        trial[arc] = weight / mass[start] * follows
                        total += forward[start, arc] * trial[arc]
                best = max(best, total)
                slot = n_arcs[end]
                if slot == _MAX_ARCS:
                    slot = np.argmin(forward[end])
                    if forward[end, slot] > total:
                        continue
                elif total > best * search.arc_beam:
                    n_arcs[end] += 1
                else:
                    continue
                words[end, slot], sizes[end, slot], forward[end, slot] = word, end - start, total
                for arc in range(n_arcs[start]):
                    links[end, slot, arc] = trial[arc]
        mass[end] = max(forward[end, : n_arcs[end]].sum(), 1e-200)
    left = tokens[0, :count].copy()
    return Lattice(n_arcs, mass, words, sizes, forward, links, left, old.settled)


@numba.njit(cache=True, fastmath=True)
def _posteriors(lattice: Lattice, promise: Floats, final: bool) -> Floats:
    """The backward pass. Unless `final`, each token is taken to become its likeliest word."""
    n_arcs, mass, _, sizes, forward, links, tokens, settled = lattice
    backward, total = np.zeros(forward.shape), mass[-1]
    backward[-1] = 1.0
    for token in range(1, 0 if final else len(tokens)):
        weight, start = tokens[token, 2] * promise[int(tokens[token, 0])], int(tokens[token, 1])
        total += weight
        for arc in range(n_arcs[start]):
            backward[start, arc] += weight / mass[start]
    posteriors = np.zeros(forward.shape)
    for end in range(len(mass) - 1, settled, -1):
        for slot in range(n_arcs[end]):
            posteriors[end, slot] = forward[end, slot] * backward[end, slot] / total
            start = end - sizes[end, slot]
            for arc in range(n_arcs[start]):
                backward[start, arc] += links[end, slot, arc] * backward[end, slot]
    return posteriors


@numba.njit(cache=True)
def _tail(lattice: Lattice, settled: int) -> Lattice:
    """Drop the boundaries that no uncounted word starts from."""
    n_arcs, mass, words, sizes, forward, links, tokens, _ = lattice
    tokens[0, 1] = len(mass) - 1  # the place that is kept for the next word
    tokens = tokens[tokens[:, 1] >= len(mass) - _LONGEST]
    first = min(settled, int(tokens[:, 1].min()))
    for end in range(settled + 1, len(mass)):
        for slot in range(n_arcs[end]):
            first = min(first, end - sizes[end, slot])
    tokens[:, 1] -= first
    n_arcs, mass, words, sizes = n_arcs[first:], mass[first:], words[first:], sizes[first:]
    forward, links = forward[first:], links[first:]
    return Lattice(n_arcs, mass, words, sizes, forward, links, tokens, settled - first)


@numba.njit(cache=True, fastmath=True)
def count_words(
    tree: Tree, search: Search, before: Lattice, rows: Floats, final: bool
) -> tuple[Ints, Floats, Lattice]:
    """Find the words that `rows` settle. Unless `final`, the last few are left for the next call.

    Returns (word, first row, last row) for each, their probabilities, and the lattice to go on
    from. The rows are numbered from the first of `rows`, so earlier ones are negative.
    """
    lattice, origin = _extend(tree, search, before, rows), len(before.mass) - 1
    posteriors, last = _posteriors(lattice, tree.promise, final), origin + len(rows)
    cut = last
    if not final:  # the latest boundary that is surely between words
        cut = max(last - _MAX_LAG, before.settled)
        for end in range(last - _LAG, cut, -1):
            if posteriors[end].sum() > 0.7:
                cut = end
                break
    found = np.empty(((cut - before.settled) * _MAX_ARCS, 3), np.int64)
    shares, count = np.empty(len(found), np.float32), 0
    for end in range(before.settled + 1, cut + 1):
        for slot in range(lattice.n_arcs[end]):
            if lattice.words[end, slot] and posteriors[end, slot] > _FAINTEST:
                found[count, 0], shares[count] = lattice.words[end, slot], posteriors[end, slot]
                found[count, 1] = end - lattice.sizes[end, slot] - origin
                found[count, 2] = end - 1 - origin
                count += 1
    return found[:count], shares[:count], _tail(lattice, cut)
