"""Soft counts of whole words: forward-backward over a pruned lattice. No transcript is formed.

A *boundary* b lies before row b of the posteriors. An *arc* is a word between two boundaries.
A *token* is a word under way: a node of the tree, and the boundary at which it began.
"""

from typing import NamedTuple

import numba
import numpy as np

from topicspot.arrays import Floats, Ints
from topicspot.topics.tree import Tree

MAX_TOKENS, _MAX_ARCS = 1024, 8  # at one boundary
_LAG, _MAX_LAG = 3, 24  # rows that are held back, because what follows may change their words


class Search(NamedTuple):
    """Weights of the edits that turn the phonemes heard into a word, and how much to prune."""

    substitution: float = 2e-3
    insertion: float = 2e-3
    deletion: float = 4e-2
    filler: float = 1e-3  # for each phoneme that belongs to no word
    token_beam: float = 3e-3
    arc_beam: float = 2.5e-2


@numba.njit(cache=True, inline="always")
def find_sorted(values: Ints, low: int, high: int, wanted: int) -> int:
    """Return where `wanted` is in the ascending `values[low:high]`, or -1."""
    size = high - low
    while size > 1:
        half = size >> 1
        low += half * (values[low + half] <= wanted)
        size -= half
    return low if size and values[low] == wanted else -1


@numba.njit(cache=True, fastmath=True)
def step_tokens(
    phone: Ints,
    first_child: Ints,
    promise: Floats,
    search: Search,
    row: Floats,
    tokens: Floats,
    count: int,
) -> tuple[int, float]:
    """Move `tokens[0]` over one row. `tokens[1]` and `tokens[2]` are room to work in.

    A token is (node, start, weight), and its weight includes all that came before its start.
    Returns their new number, and the factor by which the row was scaled to keep the best at 1.
    """
    stay, surest = row[0] + search.insertion, 1 + int(np.argmax(row[1:]))
    runner_up = 0.0
    for other in range(1, len(row)):
        runner_up = max(runner_up, (row[other] + search.substitution) * (other != surest))
    best = 1e-30  # a first guess, so that pruning can begin at once
    for token in range(count):
        node, weight = int(tokens[0, token, 0]), tokens[0, token, 2]
        if weight * promise[node] > best:
            child = find_sorted(phone, first_child[node], first_child[node + 1], surest)
            best = max(best, weight * stay * promise[node] * (node > 0))
            best = max(best, weight * row[surest] * promise[child] * (child > 0))
    best = max(best, tokens[0, 0, 2] * search.filler)
    least, moved = best * search.token_beam, 0
    for token in range(count):
        node, weight = int(tokens[0, token, 0]), tokens[0, token, 2]
        if weight * promise[node] <= least:
            continue
        first, end = first_child[node], first_child[node + 1]
        if weight * promise[node] * runner_up <= least:  # only the surest phoneme can matter
            first = find_sorted(phone, first, end, surest)
            end = first + (first > 0)
        for child in range(first - (node > 0), end):
            if child < first:  # stay put: the row is no part of the word
                target, new = node, weight * stay
            else:
                target, new = child, weight * (row[phone[child]] + search.substitution)
            if new * promise[target] > least and moved < MAX_TOKENS:
                best = max(best, new * promise[target])
                tokens[1, moved, 0], tokens[1, moved, 1] = target, tokens[0, token, 1]
                tokens[1, moved, 2] = new
                moved += 1
    count = 1  # the first place is kept for the next word's start
    tokens[0, 0, 0] = 0
    for token in range(moved):
        node, weight = int(tokens[1, token, 0]), tokens[1, token, 2] / best
        deletes = weight * search.deletion * promise[node] > search.token_beam
        for child in range(first_child[node] - 1, first_child[node + deletes]):
            target, new = node, weight
            if child >= first_child[node]:  # the child's phoneme was not heard
                target, new = child, weight * search.deletion
            if new * promise[target] <= search.token_beam:
                continue
            # Tokens that meet at a node become one, with the start of the heavier.
            slot = target % MAX_TOKENS
            twin = int(tokens[2, slot, 0])
            if twin < count and tokens[0, twin, 0] == target:
                if new > tokens[0, twin, 2]:
                    tokens[0, twin, 1] = tokens[1, token, 1]
                tokens[0, twin, 2] += new
            elif count < MAX_TOKENS:
                tokens[0, count, 0], tokens[0, count, 1] = target, tokens[1, token, 1]
                tokens[0, count, 2], tokens[2, slot, 0] = new, count
                count += 1
    return count, 1 / best


@numba.njit(cache=True, fastmath=True)
def count_words(
    tree: Tree, search: Search, rows: Floats, before: int, final: bool
) -> tuple[Ints, Floats, int, int]:
    """Find the words in `rows`, which follow the word `before`.

    Returns (word, first row, last row) for each, their probabilities, how many rows are settled,
    and the word that ends those. Unless `final`, the last rows are left for the next call.
    """
    n = len(rows)
    phone, first_child, promise, first_word, tree_word, word_weight = tree[:6]
    unigram, backoff, pair_starts, followers, bigram = tree[6:]
    tokens = np.empty((3, MAX_TOKENS, 3))
    tokens[2] = 0
    # Arcs are kept under the boundary at which they end.
    n_arcs = np.zeros(n + 1, np.int64)
    words = np.empty((n + 1, _MAX_ARCS), np.int64)
    starts = np.empty((n + 1, _MAX_ARCS), np.int64)
    forward = np.empty((n + 1, _MAX_ARCS))
    links = np.empty((n + 1, _MAX_ARCS, _MAX_ARCS))  # weight of an arc after each arc before it
    mass = np.zeros(n + 1)
    n_arcs[0], words[0, 0], forward[0, 0], mass[0] = 1, before, 1.0, 1.0
    trial = np.empty(_MAX_ARCS)
    count = 1
    for end in range(1, n + 1):
        tokens[0, 0, 0], tokens[0, 0, 1], tokens[0, 0, 2] = 0, end - 1, mass[end - 1]
        count, scale = step_tokens(
            phone, first_child, promise, search, rows[end - 1], tokens, count
        )
        filler = scale * search.filler * (1 + 30 * rows[end - 1, 0])
        n_arcs[end], words[end, 0], starts[end, 0] = 1, 0, end - 1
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
                words[end, slot], starts[end, slot], forward[end, slot] = word, start, total
                for arc in range(n_arcs[start]):
                    links[end, slot, arc] = trial[arc]
        mass[end] = max(forward[end, : n_arcs[end]].sum(), 1e-200)

    backward = np.zeros((n + 1, _MAX_ARCS))
    backward[n] = 1.0
    if not final:
        for token in range(1, count):
            node, start = int(tokens[0, token, 0]), int(tokens[0, token, 1])
            backward[start] += tokens[0, token, 2] / mass[start] * promise[node]
    for end in range(n, 0, -1):
        for slot in range(n_arcs[end]):
            start = starts[end, slot]
            for arc in range(n_arcs[start]):
                backward[start, arc] += links[end, slot, arc] * backward[end, slot]
    posterior = np.zeros((n + 1, _MAX_ARCS))
    for end in range(n + 1):
        for slot in range(n_arcs[end]):
            posterior[end, slot] = forward[end, slot] * backward[end, slot] / backward[0, 0]

    cut, between = n, posterior.sum(1)
    if not final:  # the latest boundary that is surely between words, or else the surest
        cut = surest = max(n - _MAX_LAG, 0)
        for end in range(max(n - _LAG, 0), cut, -1):
            if between[end] > between[surest]:
                surest = end
            if between[end] > 0.7:
                surest = end
                break
        cut = surest
    found, shares = np.empty((n * _MAX_ARCS, 3), np.int64), np.empty(n * _MAX_ARCS, np.float32)
    count = 0
    for end in range(1, n + 1):
        for slot in range(n_arcs[end]):
            start = starts[end, slot]
            if words[end, slot] and posterior[end, slot] > 0.005 and start + end <= 2 * cut:
                found[count, 0], found[count, 1], found[count, 2] = words[end, slot], start, end - 1
                shares[count] = posterior[end, slot]
                count += 1
    last = 0 if final else words[cut, np.argmax(posterior[cut])]
    return found[:count], shares[:count], cut, last
