"""Learns topics from lessons, and calibrates them on lessons that were held out in turn."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from topicspot.arrays import Bools, Floats
from topicspot.errors import TopicspotError
from topicspot.recognizer.base import Recognizer
from topicspot.topics.calibration import Calibration, Tail, fit_curve
from topicspot.topics.counting import Features
from topicspot.topics.course import N_FOLDS, Course
from topicspot.topics.examples import OTHER
from topicspot.topics.lessons import Lesson
from topicspot.topics.linear import LinearLearner
from topicspot.topics.methods import DEFAULT_METHOD, HALF_LIVES, KEYWORDS, METHODS
from topicspot.topics.model import TopicModel
from topicspot.topics.thesis import ThesisLearner
from topicspot.topics.usefulness import KeywordLearner
from topicspot.topics.wording import fit_wording

LEAST_EXAMPLES = 2
_LEAST_OTHER_HOURS = 0.25  # less of the user's own other talk says nothing about rates an hour


@dataclass(frozen=True)
class Training:
    model: TopicModel
    caught: Floats  # for each topic, the share of its held-out examples that reach its threshold


def topics_of(lessons: Sequence[Lesson]) -> tuple[str, ...]:
    """Return the topics to learn, or explain why they cannot be."""
    counts = Counter(lesson.example.topic for lesson in lessons)
    del counts[OTHER]
    if not counts:
        raise TopicspotError(f"there is no usable example of any topic but {OTHER!r}")
    if scarce := sorted(topic for topic, count in counts.items() if count < LEAST_EXAMPLES):
        raise TopicspotError(
            f"too few examples of {', '.join(map(repr, scarce))}: a topic needs at least "
            f"{LEAST_EXAMPLES}, so that one can be held out to set its threshold, and does well "
            "with 10. Add recordings, or type a few sentences that a caller might say"
        )
    return tuple(sorted(counts))


def _calibrate(course: Course, peaks: Floats, ambiguous: Bools) -> Calibration:
    labels = course.labels
    peaks = np.where(ambiguous, np.median(peaks[course.shipped], axis=0), peaks)
    tails = [Tail.of(peaks[course.shipped], course.seconds[course.shipped].sum() / 3600)]
    own = (labels < 0) & ~course.shipped
    if (hours := course.seconds[own].sum() / 3600) >= _LEAST_OTHER_HOURS and own.sum() >= 6:
        tails.append(Tail.of(peaks[own], hours))
    truth = labels[:, None] == np.arange(course.n_topics)
    # Other topics' examples and other talk weigh the same, however many there are of each.
    weights = 1 / np.bincount(labels >= 0)[(labels >= 0).astype(int), None]
    return Calibration(
        *fit_curve(peaks, truth, np.broadcast_to(weights, peaks.shape)), tuple(tails)
    )


def train(
    lessons: Sequence[Lesson],
    recognizer: Recognizer,
    method: str = DEFAULT_METHOD,
    half_lives: Sequence[float] = HALF_LIVES,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Training:
    topics, distance = topics_of(lessons), METHODS[method].distance
    features = Features(METHODS[method].counting, recognizer)
    if features.counting.words:
        features = fit_wording(features, lessons)
    course = Course(lessons, topics, features)
    learner: ThesisLearner | KeywordLearner | LinearLearner
    if distance:
        learner = ThesisLearner(course, distance)
    elif method == KEYWORDS:
        learner = KeywordLearner(course, len(features.vocabulary.words))
    else:
        learner = LinearLearner(course, half_lives, features.vocabulary.meanings)
    peaks = np.empty((len(course.labels), len(topics)))
    for fold in range(N_FOLDS):
        on_progress(fold + 1, N_FOLDS + 2)
        held = course.folds == fold
        peaks[held] = course.peaks(learner.fit(~held), half_lives, held)
    on_progress(N_FOLDS + 1, N_FOLDS + 2)
    scorer = learner.fit(np.ones(len(peaks), bool))
    calibration = _calibrate(course, peaks, learner.ambiguous)
    reached = calibration.scores(peaks) >= calibration.thresholds
    caught = np.array([reached[course.labels == t, t].mean() for t in range(len(topics))])
    parts = features, course.lexicon, scorer, tuple(half_lives), calibration
    return Training(TopicModel(topics, method, *parts), caught)
