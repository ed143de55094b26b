"""Chooses the features that a model keeps, and counts examples against them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from topicspot.arrays import Floats, Ints
from topicspot.recognizer.base import Heard
from topicspot.topics.counting import ANY_PHONE, FIRST_WORD, Counter, Features
from topicspot.topics.vector import Vector, look_up

_MOST_KEYSTRINGS = 120_000
_THESIS_LEAST = 3  # times that a keystring must have been heard on topic
_LEAST_ON_TOPIC, _OTHER_WEIGHT = 0.4, 0.15


class Update(NamedTuple):
    """What one `Heard` adds to the conversation vector."""

    vector: Vector
    until: float
    speech: bool
    pause: bool


def _occurrences(features: Features, take: Sequence[Heard]) -> list[tuple[Ints, Floats]]:
    return [(c.codes.copy(), c.shares) for c in map(Counter(features).feed, take)]


def _totals(takes: Sequence[list[tuple[Ints, Floats]]], weights: Floats) -> tuple[Ints, Floats]:
    codes = np.concatenate([codes for take in takes for codes, _ in take])
    shares = np.concatenate(
        [s * w for take, w in zip(takes, weights, strict=True) for _, s in take]
    )
    distinct, places = np.unique(codes[codes > 0], return_inverse=True)
    return distinct, np.bincount(places, shares[codes > 0], len(distinct)).astype(float)


def count_takes(
    features: Features, takes: Sequence[Sequence[Heard]], on_topic: Sequence[bool]
) -> tuple[Ints, list[list[Update]]]:
    """Return the lexicon, and each take as the updates that a live channel would make."""
    counted: list[list[tuple[Ints, Floats]]] = []
    if features.counting.words:
        counted = [_occurrences(features, take) for take in takes]
        codes, totals = _totals(counted, np.where(on_topic, 1, _OTHER_WEIGHT).astype(np.float32))
        least, first = _LEAST_ON_TOPIC, FIRST_WORD + np.arange(len(features.vocabulary.words))
    else:
        # The thesis starts from the keystrings of the plain transcription.
        plain = replace(features, counting=replace(features.counting, rows="best"))
        heard = [_occurrences(plain, take) for take, on in zip(takes, on_topic, strict=True) if on]
        codes, totals = _totals(heard, np.ones(len(heard), np.float32))
        least, first = min(_THESIS_LEAST, float(totals.max(initial=0))), np.array([ANY_PHONE])
    commonest = np.argsort(-totals, kind="stable")[: min((totals >= least).sum(), _MOST_KEYSTRINGS)]
    lexicon = np.concatenate([first, np.sort(codes[commonest])])
    updates = []
    for index, take in enumerate(takes):
        occurrences = counted[index] if counted else _occurrences(features, take)
        updates.append(
            [
                Update(
                    Vector(*look_up(lexicon, *found)), part.until, len(part.times) > 0, part.pause
                )
                for found, part in zip(occurrences, take, strict=True)
            ]
        )
    return lexicon, updates
