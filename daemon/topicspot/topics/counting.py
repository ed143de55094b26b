"""Turns what is heard into soft counts of features. Every method counts through this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from topicspot.arrays import Floats, Ints
from topicspot.recognizer.base import Heard, Recognizer
from topicspot.recognizer.english.vocabulary import Vocabulary
from topicspot.recognizer.language import find_language, language_of
from topicspot.recognizer.profile import load_profile
from topicspot.topics.keystrings import count_keystrings, hard_rows, through_confusions
from topicspot.topics.methods import Counting
from topicspot.topics.tokens import Search
from topicspot.topics.tree import Tree, build_tree
from topicspot.topics.words import OPENING, count_words

# A feature's code is a keystring's (above 0), this, or FIRST_WORD plus a word's index.
ANY_PHONE = 0
FIRST_WORD = -(1 << 32)


class Counts(NamedTuple):
    """Each occurrence of a feature in one `Heard`."""

    codes: Ints
    shares: Floats
    spans: Ints  # (n, 2): first and last row of `times`
    times: Floats  # (n_rows, 2)
    until: float


_NOTHING = np.zeros(0, np.int64), np.zeros(0, np.float32), np.zeros((0, 2), np.int64)


@dataclass(frozen=True)
class Features:
    """All that counting needs and that channels share."""

    counting: Counting
    recognizer: Recognizer
    added_words: Mapping[str, Sequence[int]] = field(default_factory=dict)  # with their phonemes
    search: Search = Search()  # noqa: RUF009
    boosts: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return language_of(self.recognizer).vocabulary.extended(self.added_words)

    @cached_property
    def number_words(self) -> frozenset[str]:
        language = find_language(self.recognizer)
        return language.number_words if language else frozenset()

    @cached_property
    def tree(self) -> Tree:
        return build_tree(self.vocabulary, self.boosts)

    def rows_of(self, posteriors: Floats) -> Floats:
        """Return the rows over which keystrings are counted."""
        kind = self.counting.rows
        if kind == "posteriors":
            return posteriors
        rows = posteriors if kind == "confused" else hard_rows(posteriors)
        if kind == "best":
            return rows
        return through_confusions(rows, load_profile(self.recognizer.profile).confusion)

    def count(self, heard: Sequence[Heard]) -> list[Counts]:
        return list(map(Counter(self).feed, heard))


class Counter:
    """One channel's counting. It keeps the few rows that a feature may yet grow out of."""

    def __init__(self, features: Features) -> None:
        self._features = features
        self._rows: Floats = np.zeros((0, len(features.recognizer.phones)), np.float32)
        self._lattice = OPENING
        self._times: Floats = np.zeros((0, 2))  # of the rows that either of those reaches back to

    def feed(self, heard: Heard) -> Counts:
        features, counting = self._features, self._features.counting
        new, times = heard.posteriors, heard.times
        if not len(new) and not len(self._times):
            return Counts(*_NOTHING, times, heard.until)
        if counting.rows != "posteriors":  # the thesis knows only phonemes that were decided on
            decided = new.argmax(1) > 0
            new, times = new[decided], times[decided]
        n_rows, n_times = len(self._rows), len(self._times)
        rows = np.concatenate([self._rows, features.rows_of(new)])
        times = np.concatenate([self._times, times])
        found, shares, keep = count_keystrings(
            rows, n_rows, counting.shortest, counting.longest, counting.floor
        )
        if counting.words:
            more, more_shares, self._lattice = count_words(
                features.tree, features.search, self._lattice, rows[n_rows:], heard.pause
            )
            more += (FIRST_WORD, n_rows, n_rows)
        else:
            more = np.outer(np.arange(n_rows, len(rows)), (ANY_PHONE, 1, 1))
            more_shares = np.ones(len(more), np.float32)
        if heard.pause:
            keep, self._lattice = len(rows), OPENING
        self._rows = rows[keep:]
        self._times = times[len(times) - max(len(self._rows), len(self._lattice.mass) - 1) :]
        found, shares = np.concatenate([found, more]), np.concatenate([shares, more_shares])
        return Counts(found[:, 0], shares, found[:, 1:] + (n_times - n_rows), times, heard.until)
