"""From a conversation vector to one margin for each topic. Higher is more on topic."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numba
import numpy as np

from topicspot.arrays import Floats, Ints
from topicspot.topics.vector import Vector


class Scorer(Protocol):
    @property
    def caution(self) -> float:
        """Taken off the margins in mid-sentence, when the next words may change the topic."""

    def margins(self, vector: Vector) -> Floats: ...

    def pull(self, ids: Ints, topic: int) -> Floats:
        """Return how much one more of each feature would speak for the topic."""


@numba.njit(cache=True, fastmath=True)
def weighted_sum(ids: Ints, values: Floats, weights: Floats) -> Floats:
    total = np.zeros(weights.shape[1], np.float32)
    for at in range(len(ids)):
        row, value = weights[ids[at]], values[at]
        for column in range(len(row)):
            total[column] += value * row[column]
    return total


@dataclass(frozen=True)
class DistanceScorer:
    """The thesis's: how much nearer the keystring frequencies are to a topic than to other talk.

    Both of its distances differ between topics by a linear function of the frequencies.
    """

    weights: Floats  # (n_features, n_topics); feature 0 counts phonemes

    caution = 0.0
    DAMPING = 200  # phonemes of neutral talk that every vector starts with

    def margins(self, vector: Vector) -> Floats:
        n_phones = vector.counts[0] if len(vector.ids) and vector.ids[0] == 0 else 0
        gains = weighted_sum(vector.ids, vector.counts, self.weights) / (n_phones + self.DAMPING)
        # Other talk is the background or, where that is nearer, the average topic.
        return np.asarray(gains - max(gains.sum() / (len(gains) + 1), 0))

    def pull(self, ids: Ints, topic: int) -> Floats:
        return np.asarray(self.weights[ids, topic] - self.weights[ids].mean(1).clip(0) / 2)


@dataclass(frozen=True)
class KeywordScorer:
    """The sum of the log likelihood ratios of a topic's keywords, each counted once at most."""

    weights: Floats  # (n_features, n_topics); 0 for all but a few words

    caution = 0.0

    def margins(self, vector: Vector) -> Floats:
        return weighted_sum(vector.ids, vector.counts.clip(max=1), self.weights)

    def pull(self, ids: Ints, topic: int) -> Floats:
        return np.asarray(self.weights[ids, topic])


class Blend(NamedTuple):
    """The length of each part of the default's features, and the length below which a part shrinks.

    The latter keeps a word or two from looking as sure as a sentence.
    """

    keystrings: float = 1.0
    words: float = 0.6
    meaning: float = 0.6
    keystring_damping: float = 15.0
    word_damping: float = 10.0
    meaning_damping: float = 2.0
    saturation: float = 0.15  # the count that gives about half of a feature's full value
    caution: float = 0.2


@numba.njit(cache=True, fastmath=True)
def normalise(
    ids: Ints, counts: Floats, strays: float, rarity: Floats, meanings: Floats, blend: Blend
) -> tuple[Floats, Floats]:
    """Return the value of each feature, and the meaning of the words together.

    Words come first in the lexicon. The last of `rarity` is that of a stray keystring.
    """
    n_words = np.searchsorted(ids, len(meanings))
    half = np.float32(blend.saturation)
    values = counts * np.float32(1 + half) / (counts + half)
    meaning = weighted_sum(ids[:n_words], values, meanings)
    for at in range(len(ids)):
        values[at] *= rarity[ids[at]]
    words, keystrings = values[:n_words], values[n_words:]
    others = strays * rarity[-1] ** 2 + blend.keystring_damping**2
    keystrings *= np.float32(blend.keystrings / np.sqrt(_square(keystrings) + others))
    words *= np.float32(blend.words / np.sqrt(_square(words) + blend.word_damping**2))
    meaning *= np.float32(blend.meaning / np.sqrt(_square(meaning) + blend.meaning_damping**2))
    return values, meaning


@numba.njit(cache=True, fastmath=True)
def _square(values: Floats) -> float:
    total = np.float32(0)
    for value in values:
        total += value * value
    return float(total)


@dataclass(frozen=True)
class LinearScorer:
    """The default: trained weights on keystrings, words, and what the words mean."""

    weights: Floats  # (n_features, n_topics)
    meaning_weights: Floats  # (n_dimensions, n_topics)
    bias: Floats
    rarity: Floats  # (n_features + 1,)
    meanings: Floats  # (n_words, n_dimensions)
    blend: Blend

    @property
    def caution(self) -> float:
        return self.blend.caution

    def margins(self, vector: Vector) -> Floats:
        values, meaning = normalise(*vector, self.rarity, self.meanings, self.blend)
        sounds = weighted_sum(vector.ids, values, self.weights)
        return np.asarray(sounds + meaning @ self.meaning_weights + self.bias)

    def pull(self, ids: Ints, topic: int) -> Floats:
        blend, is_word = self.blend, ids < len(self.meanings)
        scale = np.where(
            is_word, blend.words / blend.word_damping, blend.keystrings / blend.keystring_damping
        )
        pulls = self.weights[ids, topic] * self.rarity[ids] * scale
        meant = self.meanings[ids[is_word]] @ self.meaning_weights[:, topic]
        pulls[is_word] += meant * blend.meaning / blend.meaning_damping
        return np.asarray(pulls)
