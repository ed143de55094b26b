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
from topicspot.topics.tree import Tree, build_tree
from topicspot.topics.words import Search, count_words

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
        self._times: Floats = np.zeros((0, 2))
        self._unsettled = 0  # the first row whose words are not counted yet
        self._word_before = 0

    def feed(self, heard: Heard) -> Counts:
        features, counting = self._features, self._features.counting
        new, times = heard.posteriors, heard.times
        if not len(new) and not len(self._rows):
            return Counts(*_NOTHING, times, heard.until)
        if counting.rows != "posteriors":  # the thesis knows only phonemes that were decided on
            decided = new.argmax(1) > 0
            new, times = new[decided], times[decided]
        n_old = len(self._rows)
        rows = np.concatenate([self._rows, features.rows_of(new)])
        times = np.concatenate([self._times, times])
        found, shares, keep = count_keystrings(
            rows, n_old, counting.shortest, counting.longest, counting.floor
        )
        if counting.words:
            first = self._unsettled
            more, more_shares, settled, self._word_before = count_words(
                features.tree, features.search, rows[first:], self._word_before, heard.pause
            )
            more += (FIRST_WORD, first, first)
            keep = min(keep, first + settled)
            self._unsettled = 0 if heard.pause else first + settled - keep
        else:
            more = np.outer(np.arange(n_old, len(rows)), (ANY_PHONE, 1, 1))
            more_shares = np.ones(len(more), np.float32)
        keep = len(rows) if heard.pause else keep
        self._rows, self._times = rows[keep:], times[keep:]
        found, shares = np.concatenate([found, more]), np.concatenate([shares, more_shares])
        return Counts(found[:, 0], shares, found[:, 1:], times, heard.until)
