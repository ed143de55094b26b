"""Carries one core's calls through the pipeline, all of them together on each tick. No I/O."""

import time
from dataclasses import dataclass, field

import numpy as np

from topicspot.alerts.events import Alert
from topicspot.arrays import Floats
from topicspot.recognizer.stream import PhoneStream, hear
from topicspot.runtime.opinion import Review, Reviewer
from topicspot.runtime.pipeline import Pipeline
from topicspot.runtime.screen import Screen

History = list[tuple[float, Floats]]  # a channel's recent times and scores


@dataclass
class Order:
    """What has happened since the last tick. Calls go by number."""

    parties: dict[int, tuple[str, list[str]]] = field(default_factory=dict)  # with the source
    audio: dict[int, bytes] = field(default_factory=dict)  # float32; bytes travel faster
    lulled: list[int] = field(default_factory=list)
    ended: list[int] = field(default_factory=list)
    watched: list[int] = field(default_factory=list)


@dataclass
class Report:
    alerts: list[tuple[int, Alert]] = field(default_factory=list)
    finished: dict[int, dict[str, float]] = field(default_factory=dict)  # with the peak scores
    histories: dict[int, list[History]] = field(default_factory=dict)
    stage_seconds: dict[str, float] = field(default_factory=dict)


class _Work:
    def __init__(self, pipeline: Pipeline, reviewer: Reviewer | None, n_channels: int) -> None:
        self.stream = PhoneStream(pipeline.model.recognizer, n_channels)
        self.screens = [Screen(pipeline, channel) for channel in range(n_channels)]
        self._review = Review(reviewer, self.screens) if reviewer else None
        self.ended = False

    @property
    def under_review(self) -> bool:
        return bool(self._review and self._review.waiting)

    def feed(self, audio: bytes) -> None:
        samples = np.frombuffer(audio, np.float32).reshape(-1, len(self.screens))
        self.stream.feed(samples)
        if self._review:
            self._review.remember(samples)

    def alerts(self, pipeline: Pipeline) -> list[Alert]:
        alerts = []
        for screen, heard in zip(self.screens, self.stream.take(), strict=True):
            if screen.pipeline is not pipeline:
                alerts += screen.retune(pipeline, self.stream.seconds)
            if heard:
                alerts += screen.update(heard)
            if self.ended:
                alerts += screen.hang_up(self.stream.seconds)
        return self._review.sift(alerts) if self._review else alerts

    def peaks(self) -> dict[str, float]:
        peaks = [screen.peaks for screen in self.screens]
        return {topic: max(channel[topic] for channel in peaks) for topic in peaks[0]}


class Screener:
    def __init__(self, reviewer: Reviewer | None) -> None:
        self._reviewer = reviewer
        self._works: dict[int, _Work] = {}

    def step(self, order: Order, pipeline: Pipeline) -> Report:
        works, report, times = self._works, Report(), [time.perf_counter()]
        for key, (source, parties) in order.parties.items():
            if key not in works:
                works[key] = _Work(pipeline, self._reviewer, len(parties))
            for screen, party in zip(works[key].screens, parties, strict=True):
                screen.source, screen.party = source, party
        for key, audio in order.audio.items():
            works[key].feed(audio)
        for key in order.lulled:
            works[key].stream.flush()
        for key in order.ended:
            works[key].stream.finish()
            works[key].ended = True
        times.append(time.perf_counter())
        hear(pipeline.model.recognizer, (work.stream for work in works.values()), pipeline.prompts)
        times.append(time.perf_counter())
        for key, work in works.items():
            for alert in work.alerts(pipeline):
                report.alerts.append((key, alert))
            if work.ended and not work.under_review:
                report.finished[key] = work.peaks()
        for key in order.watched:
            report.histories[key] = [screen.view()[1] for screen in works[key].screens]
        for key in report.finished:
            del works[key]
        times.append(time.perf_counter())
        stages = ("gate", "recognizer", "topics")
        report.stage_seconds = dict(zip(stages, np.diff(times).tolist(), strict=True))
        return report
