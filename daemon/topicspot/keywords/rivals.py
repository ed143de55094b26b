"""Weighs a match against the ordinary words that could explain the same rows.

The phoneme loop cannot tell "port" from the middle of "important"; a loop of words can.
"""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numba
import numpy as np

from topicspot.arrays import Floats, Ints
from topicspot.keywords.terms import Phones, Term
from topicspot.recognizer.english.vocabulary import load_vocabulary
from topicspot.topics.tokens import MAX_TOKENS, Search, find_sorted, step_tokens
from topicspot.topics.tree import Tree, build_tree

_SEARCH = Search(substitution=0.0, insertion=0.0, deletion=3e-3)
_BIGRAM_SHARE = 0.8
_UNKNOWN_WORD = 1e-4  # its weight, on the scale of the tree's


@cache
def _tree() -> Tree:
    return build_tree(load_vocabulary(), {})


@numba.njit(cache=True, inline="always")
def _lift(tree: Tree, before: int, word: int) -> float:
    """Return how many times likelier `word` is for following `before`."""
    if not (before and word):
        return 1.0
    pair = find_sorted(tree.followers, tree.pair_starts[before], tree.pair_starts[before + 1], word)
    lift = tree.bigram[pair] / tree.unigram[word] if pair >= 0 else tree.backoff[before]
    return float(_BIGRAM_SHARE * lift + 1 - _BIGRAM_SHARE)


@numba.njit(cache=True, fastmath=True)
def _forward(
    tree: Tree, search: Search, rows: Floats, before: int, barred: Ints, closed: bool
) -> tuple[Floats, Ints, Ints, float]:
    """Sum over the word sequences that follow `before`, leaving out words at `barred` nodes.

    Returns the log weight of ending a word at each boundary, the likeliest such word, how many
    words end there, and the log weight of all. Unless `closed`, the last word may be unfinished.
    """
    n = len(rows)
    tokens = np.empty((3, MAX_TOKENS, 3))
    tokens[2, :, 0] = 0
    mass, logs = np.ones(n + 1), np.zeros(n + 1)
    last, n_words = np.full(n + 1, before), np.zeros(n + 1, np.int64)
    count, scaled = 1, 0.0
    for end in range(1, n + 1):
        row = rows[end - 1]
        tokens[0, 0, 0], tokens[0, 0, 1], tokens[0, 0, 2] = 0, end - 1, mass[end - 1]
        count, scale = step_tokens(
            tree.phone, tree.first_child, tree.promise, search, row, tokens, count
        )
        scaled -= np.log(scale)
        total = best = mass[end - 1] * scale * (search.filler + row[0])
        last[end] = last[end - 1] if row[0] > 0.1 else 0
        for token in range(1, count):
            node, start = int(tokens[0, token, 0]), int(tokens[0, token, 1])
            for entry in range(tree.first_word[node], tree.first_word[node + 1]):
                if node not in barred:
                    word = tree.word[entry]
                    weight = tokens[0, token, 2] * tree.word_weight[entry] * tree.unigram[word]
                    weight *= _lift(tree, last[start], word)
                    total += weight
                    n_words[end] += 1
                    if weight > best:
                        best, last[end] = weight, word
        mass[end] = max(total, 1e-200)
        logs[end] = scaled + np.log(mass[end])
    total = mass[n]
    for token in range(1, 1 if closed else count):
        node = int(tokens[0, token, 0])
        if tree.first_child[node + 1] > tree.first_child[node] and node not in barred:
            total += tokens[0, token, 2] * tree.promise[node]
    return logs, last, n_words, scaled + np.log(total)


@numba.njit(cache=True)
def _weigh(
    tree: Tree,
    search: Search,
    words: Ints,
    nodes: Ints,
    rows: Floats,
    first: int,
    end: int,
    closed: bool,
) -> tuple[float, float]:
    odds, density, nothing = np.inf, 0.0, 0 * first  # a literal 0 would compile a second copy
    for barred in nodes:  # a phrase is as doubtful as its most doubtful word
        logs, last, n_words, rivals = _forward(tree, search, rows, nothing, barred, closed)
        after = _forward(tree, search, rows[end:], words[-1], barred, closed)[3]
        own = logs[first] + np.log(_lift(tree, last[first], words[0])) + after
        odds, density = min(odds, own - rivals), n_words[first + 1 : end + 1].mean()
    return odds, density


def _node(tree: Tree, phones: Phones) -> int:
    node = 0
    for phone in phones:
        first, end = tree.first_child[node : node + 2]
        if not len(places := np.flatnonzero(tree.phone[first:end] == phone)):
            return -1
        node = int(first + places[0])
    return node


def _padded(lists: Sequence[list[int]]) -> Ints:
    width = max(map(len, lists))
    return np.array([each + [-1] * (width - len(each)) for each in lists])


class Rivals:
    """All English words but one term's own, and those that sound the same."""

    def __init__(self, term: Term) -> None:
        tree, index = _tree(), load_vocabulary().index
        words = [index.get(word.text, 0) for word in term.words]
        self._words = np.array(words)
        self._nodes = _padded([[_node(tree, p) for p in w.pronunciations] for w in term.words])
        weights = sorted(np.log([tree.unigram[word] if word else _UNKNOWN_WORD for word in words]))
        lifts = [np.log(_lift(tree, *pair)) for pair in pairwise(words)]
        # Log weights: of the rarest word, and of the rest of the phrase once that is given.
        self.rarest, self.rest = float(weights[0]), float(sum(weights[1:]) + sum(lifts))

    def weigh(self, rows: Floats, first: int, end: int, closed: bool) -> tuple[float, float]:
        """Suppose that the term was heard perfectly in `rows[first:end]`, and costs nothing.

        Returns its log odds against the rivals, and how many of them end at each of its rows.
        """
        return _weigh(_tree(), _SEARCH, self._words, self._nodes, rows, first, end, closed)
