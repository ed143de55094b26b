"""Viterbi search for keywords against the free phoneme loop, row by row.

A *chain* is one pronunciation of a term, with a state for each phoneme. Its score is a log
likelihood ratio to the loop, so it is at most 0, and it matches if it falls by less than its slack.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numba
import numpy as np

from topicspot.arrays import Bools, Floats, Ints
from topicspot.keywords.hearing import Hearing
from topicspot.keywords.terms import Term

PAUSE, LONG_PAUSE = 0.5, 1.5  # seconds between rows that end a word, and a phrase
AFTER = 6  # rows that a match waits for a better one, and for the words that follow it
_OTHER_PRONUNCIATION = 1.0  # what it costs
_DEAD = -1e9


def longest_span(n_phones: int) -> int:
    """Return how many rows a term may take."""
    return 2 * n_phones + 4


class Chains(NamedTuple):
    bounds: Ints  # (n_chains + 1,): each chain's range of states
    term: Ints  # (n_chains,)
    entry: Floats  # (n_chains,): the score with which it starts
    slack: Floats  # (n_chains,)
    span: Ints  # (n_chains,)
    phone: Ints  # (n_states,)
    deletion: Floats  # (n_states,)
    ends_word: Bools  # (n_states,)


def build_chains(terms: Sequence[Term], slacks: Sequence[float], hearing: Hearing) -> Chains:
    ways = [(at, way) for at, term in enumerate(terms) for way in term.pronunciations()]
    words = [word for _, way in ways for word in way]
    owners = np.array([at for at, _ in ways], np.int64)
    phone = np.concatenate(words)
    bounds = np.cumsum([0, *(sum(map(len, way)) for _, way in ways)])
    ends_word = np.zeros(len(phone), bool)
    ends_word[np.cumsum(list(map(len, words))) - 1] = True
    entry = np.where(np.diff(owners, prepend=-1), 0, -_OTHER_PRONUNCIATION).astype(np.float32)
    slack = np.array(slacks, np.float32)[owners]
    span = np.array([longest_span(len(terms[at].phones)) for at in owners])
    return Chains(bounds, owners, entry, slack, span, phone, hearing.deletion[phone], ends_word)


class Paths(NamedTuple):
    """One channel's search. Rows are counted from the start of the channel."""

    score: Floats  # (n_states,)
    first: Ints  # (n_states,): the row at which the best path began
    best: Floats  # (n_terms,): the score of the match that is waiting, if any
    where: Ints  # (n_terms, 2): the first and last row of the latest match

    @classmethod
    def start(cls, chains: Chains) -> Paths:
        n_states, n_terms = len(chains.phone), int(chains.term[-1]) + 1
        return cls(
            np.full(n_states, _DEAD, np.float32),
            np.zeros(n_states, np.int32),
            np.full(n_terms, _DEAD, np.float32),
            np.full((n_terms, 2), -1, np.int32),
        )


@numba.njit(cache=True, fastmath=True)
def advance(
    chains: Chains, paths: Paths, rows: Floats, gaps: Floats, done: int, pause: bool
) -> tuple[Ints, Floats]:
    """Move `paths` over `rows`, which follow `done` others, and return the matches that settle.

    `gaps` holds the seconds before each row. A match is its term, its first and last row, the row
    before which its context stops, and whether a pause comes there. Its score is returned beside.
    """
    bounds, terms, entry, slack, span, phone, deletion, ends_word = chains
    score, first, best, where = paths
    found = [(0, 0, 0, 0, 0)][:0]
    scores = [0.0][:0]
    for at in range(len(rows) + 1):
        now = done + at
        closed = pause if at == len(rows) else gaps[at] > PAUSE
        if closed or at < len(rows):
            for term in range(len(best)):
                if best[term] > _DEAD and (closed or now - where[term, 1] > AFTER):
                    found.append((term, where[term, 0] + 0, where[term, 1] + 0, now, int(closed)))
                    scores.append(best[term])
                    best[term] = _DEAD
        if at == len(rows):
            break
        if closed:
            for state in range(len(score)):
                if gaps[at] > LONG_PAUSE or not ends_word[state]:
                    score[state] = _DEAD
        row = np.log(rows[at])
        for chain in range(len(terms)):
            # `before` is the previous state at the last row, and `below` the same at this row.
            low, high = bounds[chain], bounds[chain + 1]
            before, before_first = entry[chain], np.int32(now)
            below, below_first = entry[chain], np.int32(now + 1)
            for state in range(np.uint64(low), np.uint64(high)):
                new, new_first = before + row[np.uint64(phone[state])], before_first
                before, before_first = score[state], first[state]
                if before + row[0] > new:
                    new, new_first = before + row[0], before_first
                if below + deletion[state] > new:
                    new, new_first = below + deletion[state], below_first
                below, below_first = new, new_first
                score[state], first[state] = new, new_first
            score[high - 1] = _DEAD
            if below < -slack[chain] or not 0 <= now - below_first < span[chain]:
                continue
            term = terms[chain]
            if below_first <= where[term, 1]:
                if best[term] == _DEAD or below <= best[term]:
                    continue
            elif best[term] > _DEAD:  # it is said again at once
                found.append((term, where[term, 0] + 0, where[term, 1] + 0, now, 0))
                scores.append(best[term])
            best[term], where[term, 0], where[term, 1] = below, below_first, now
    matches = np.empty((len(found), 5), np.int64)
    for at, match in enumerate(found):
        matches[at] = match
    return matches, np.array(scores)
