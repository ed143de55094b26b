"""Plays held-out lessons through the daemon's own pipeline, and notes what happens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from topicspot.arrays import Bools, Floats, Ints
from topicspot.errors import TopicspotError
from topicspot.recognizer.base import Recognizer
from topicspot.runtime.config import Config
from topicspot.runtime.pipeline import Pipeline
from topicspot.runtime.screen import Screen
from topicspot.topics.course import deal
from topicspot.topics.lessons import Lesson
from topicspot.topics.model import TopicModel
from topicspot.topics.training import topics_of, train

N_FOLDS = 5


@dataclass(frozen=True)
class Trial:
    """One method's results. Arrays are (n_lessons,) or (n_lessons, n_topics)."""

    name: str
    topics: tuple[str, ...]
    labels: Ints  # -1: none of the topics
    seconds: Floats
    peaks: Floats
    n_alerts: Ints  # at the model's own thresholds
    first_alert: Floats  # seconds into the lesson; inf if none

    @classmethod
    def blank(cls, name: str, topics: tuple[str, ...], lessons: Sequence[Lesson]) -> Trial:
        places = {topic.casefold(): at for at, topic in enumerate(topics)}
        labels = np.array([places.get(each.example.topic.casefold(), -1) for each in lessons])
        shape, seconds = (len(lessons), len(topics)), np.array([each.seconds for each in lessons])
        counts = np.zeros(shape, np.int64)
        return cls(name, topics, labels, seconds, np.zeros(shape), counts, np.full(shape, np.inf))

    @property
    def truth(self) -> Bools:
        return np.asarray(self.labels[:, None] == np.arange(len(self.topics)))

    def play(self, model: TopicModel, lessons: Sequence[Lesson], rows: Sequence[int]) -> None:
        """Fill in the results of some lessons."""
        pipeline = Pipeline.of(Config(evidence=False), model)
        column = {topic: at for at, topic in enumerate(self.topics)}
        for row in rows:
            for channel, heard in enumerate(lessons[row].channels):
                screen = Screen(pipeline, channel)
                for alert in screen.update(heard):
                    if alert.change == "raised":
                        cell = row, column[alert.topic]
                        self.n_alerts[cell] += 1
                        self.first_alert[cell] = min(self.first_alert[cell], alert.offset_seconds)
                for topic, peak in screen.peaks.items():
                    self.peaks[row, column[topic]] = max(self.peaks[row, column[topic]], peak)


def try_model(model: TopicModel, lessons: Sequence[Lesson], name: str) -> Trial:
    trial = Trial.blank(name, model.topics, lessons)
    trial.play(model, lessons, range(len(lessons)))
    return trial


def _folds(lessons: Sequence[Lesson]) -> list[str]:
    folds = [lesson.example.fold for lesson in lessons]
    if not any(folds):
        return [str(fold) for fold in deal(lessons, N_FOLDS)]
    if "" in folds:
        where = lessons[folds.index("")].example.where
        raise TopicspotError(f"{where} has no fold; give every example one, or none")
    if len(set(folds)) < 2:
        raise TopicspotError("all examples are in one fold; give at least two, or leave it out")
    return folds


def cross_validate(
    lessons: Sequence[Lesson],
    recognizer: Recognizer,
    method: str,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Trial:
    """Test each fold on a model that is trained and calibrated on the others alone."""
    trial, folds = Trial.blank(method, topics_of(lessons), lessons), _folds(lessons)
    for done, held in enumerate(sorted(set(folds)), 1):
        rest = [lesson for lesson, fold in zip(lessons, folds, strict=True) if fold != held]
        try:
            model = train(rest, recognizer, method).model
        except TopicspotError as error:
            raise TopicspotError(f"with fold {held} held out, {error}") from None
        trial.play(model, lessons, [row for row, fold in enumerate(folds) if fold == held])
        on_progress(done, len(set(folds)))
    return trial
