"""The second opinion: off the live path, a larger recogniser hears the speech behind an alert."""

import logging
import math
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from topicspot.alerts.events import Alert
from topicspot.arrays import Floats
from topicspot.audio import RATE
from topicspot.errors import TopicspotError
from topicspot.recognizer.base import Recognizer, load_recognizer
from topicspot.recognizer.recordings import hear_whole
from topicspot.runtime.config import Config
from topicspot.runtime.pipeline import Pipeline
from topicspot.runtime.screen import Screen

log = logging.getLogger(__name__)
WINDOW = 20  # seconds of audio behind an alert
_MOST_WAITING = 4
_TRUST = 0.8  # in the second opinion, where the two differ


def _log_odds(score: float) -> float:
    return math.log((score + 1e-12) / (1 - score + 1e-12))


class Reviewer:
    """Shared by all calls. It has one thread, and refuses work when that is behind."""

    def __init__(self, recognizer: Recognizer, deadline: float) -> None:
        self._recognizer, self.deadline = recognizer, deadline
        self._thread = ThreadPoolExecutor(1, "second-opinion")
        self._asked: list[Future[bool]] = []

    @classmethod
    def of(cls, config: Config, pipeline: Pipeline) -> Reviewer | None:
        if not (settings := config.second_opinion):
            return None
        recognizer = load_recognizer(settings.recognizer)
        if recognizer.phones != pipeline.model.recognizer.phones:
            raise TopicspotError(
                f"second_opinion.recognizer: {recognizer.name} has other phonemes than the model"
            )
        return cls(recognizer, settings.deadline)

    def confirms(self, pipeline: Pipeline, samples: Floats, alert: Alert) -> bool:
        """Say whether the larger recogniser also finds the topic in the same audio.

        Our own recogniser's view counts a little too. An alert may have been building for longer
        than the window, so the bar is what that makes of the window, if it is below the threshold.
        """

        def peak(recognizer: Recognizer) -> float:
            screen = Screen(pipeline, 0)
            screen.update(next(hear_whole(recognizer, [[samples[:, None]]])).channels[0])
            return _log_odds(screen.peaks[alert.topic])

        first, second = peak(pipeline.model.recognizer), peak(self._recognizer)
        return first + _TRUST * (second - first) >= min(first, _log_odds(alert.threshold))

    def ask(self, pipeline: Pipeline, samples: Floats, alert: Alert) -> Future[bool] | None:
        self._asked = [verdict for verdict in self._asked if not verdict.done()]
        if len(self._asked) >= _MOST_WAITING:
            return None
        self._asked.append(self._thread.submit(self.confirms, pipeline, samples, alert))
        return self._asked[-1]


@dataclass(frozen=True)
class _Held:
    alert: Alert
    verdict: Future[bool] | None
    deadline: float


class Review:
    """One call's last seconds of audio, in memory only, and its alerts that await a verdict."""

    def __init__(self, reviewer: Reviewer, screens: Sequence[Screen]) -> None:
        self._reviewer, self._screens = reviewer, screens
        self._blocks: deque[Floats] = deque()
        self._first = self._end = 0  # sample counts
        self.waiting: deque[_Held] = deque()

    def remember(self, samples: Floats) -> None:
        while self._blocks and self._end - self._first - len(self._blocks[0]) >= WINDOW * RATE:
            self._first += len(self._blocks.popleft())
        self._blocks.append(samples.astype(np.float16))
        self._end += len(samples)

    def sift(self, alerts: Sequence[Alert]) -> list[Alert]:
        """Take new alerts, and return those that are now due, in their order."""
        now = time.monotonic()
        for alert in alerts:
            verdict = self._ask(alert) if alert.change == "raised" else None
            self.waiting.append(_Held(alert, verdict, now + self._reviewer.deadline))
        due = []
        while self.waiting:
            alert, verdict = self.waiting[0].alert, self.waiting[0].verdict
            if verdict and not verdict.done() and now < self.waiting[0].deadline:
                break
            self.waiting.popleft()
            if alert.change == "cleared":
                due.append(alert)
            elif verdict is None or not verdict.done():
                if verdict:
                    verdict.cancel()
                due.append(replace(alert, confirmed=False))
            elif error := verdict.exception():
                log.error("the second opinion failed: %s", error)
                due.append(replace(alert, confirmed=False))
            elif verdict.result():
                due.append(replace(alert, confirmed=True))
            else:
                self._veto(alert)
        return due

    def _ask(self, alert: Alert) -> Future[bool] | None:
        end = round(alert.offset_seconds * RATE) - self._first
        samples = np.concatenate([block[:, alert.channel] for block in self._blocks])
        behind = samples[max(end - WINDOW * RATE, 0) : end].astype(np.float32)
        return self._reviewer.ask(self._screens[alert.channel].pipeline, behind, alert)

    def _veto(self, alert: Alert) -> None:
        """Drop the alert's clearing too or, if it is still up, let it be raised afresh."""
        for held in self.waiting:
            if (held.alert.channel, held.alert.topic) == (alert.channel, alert.topic):
                self.waiting.remove(held)
                return
        self._screens[alert.channel].withdraw(alert)
