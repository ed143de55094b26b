"""Moves words that are under way through the vocabulary's tree, one row of posteriors at a time.

A *token* is such a word: a node of the tree, where it began, and a weight.
"""

from typing import NamedTuple

import numba
import numpy as np

from topicspot.arrays import Floats, Ints

MAX_TOKENS = 1024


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
