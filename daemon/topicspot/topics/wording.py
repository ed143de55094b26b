"""Fits the vocabulary to the examples: adds the words that it lacks, and favours those they use."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from topicspot.recognizer.language import language_of
from topicspot.topics.counting import ANY_PHONE, FIRST_WORD, Features
from topicspot.topics.examples import OTHER
from topicspot.topics.lessons import Lesson

_MOST_ADDED_WORDS = 5000
_MOST_LESSONS = 1500
_DISCOUNT = 1.0  # examples; a word that only one example has is not favoured
_PRIOR_WORDS = 1000
_MOST_BOOST = 300.0


def fit_wording(features: Features, lessons: Sequence[Lesson]) -> Features:
    pronounce = language_of(features.recognizer).pronounce
    said = {text: pronounce(text) for text in {lesson.example.text for lesson in lessons}}
    typed = Counter(pair for lesson in lessons for pair in said[lesson.example.text])
    known = features.vocabulary.index
    new = [(word, list(phones)) for (word, phones), _ in typed.most_common() if word not in known]
    features = replace(features, added_words=dict(new[:_MOST_ADDED_WORDS]))
    vocabulary = features.vocabulary
    on_topic = [lesson for lesson in lessons if lesson.example.topic != OTHER]
    presence = np.zeros(len(vocabulary.words))
    for lesson in on_topic[:: len(on_topic) // _MOST_LESSONS + 1]:
        own = np.zeros_like(presence)
        if lesson.example.text:
            own[[vocabulary.index.get(word, 0) for word, _ in said[lesson.example.text]]] = 1
        else:
            for counts in (c for channel in lesson.channels for c in features.count(channel)):
                words = counts.codes < ANY_PHONE
                np.add.at(own, counts.codes[words] - FIRST_WORD, counts.shares[words])
        presence += own.clip(0, 1)
    seen = (presence - _DISCOUNT).clip(0) / (presence.sum() + _PRIOR_WORDS)
    boosts = (seen / vocabulary.unigram.clip(1e-9)).clip(max=_MOST_BOOST).round(1)
    favoured = np.flatnonzero(boosts[1:] > 1.5) + 1
    return replace(features, boosts={vocabulary.words[at]: float(boosts[at]) for at in favoured})
