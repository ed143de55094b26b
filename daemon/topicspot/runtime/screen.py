"""From phonemes to alerts, without I/O. `run`, `scan` and `evaluate` all come through here."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from topicspot.alerts.events import Alert
from topicspot.alerts.rules import Alarm, Change
from topicspot.arrays import Floats
from topicspot.keywords.live import Watch
from topicspot.recognizer.base import Heard
from topicspot.runtime.pipeline import Pipeline
from topicspot.topics.evidence import MOST, Evidence
from topicspot.topics.tracker import Peaks, Tracker

_SECOND_CHANCE = 2.0  # seconds
_REHEARD, _HISTORY = 10, 100  # updates, which come about once a second


class Screen:
    """The topic scores and alerts of one channel."""

    def __init__(self, pipeline: Pipeline, channel: int, source: str = "", party: str = "") -> None:
        self.channel, self.source, self.party = channel, source, party
        self._alarms: dict[str, Alarm] = {}  # only of topics that are up
        self._recent: deque[Heard] = deque(maxlen=_REHEARD)
        self._earlier_peaks: dict[str, float] = {}  # under models that have been replaced
        self._tracker: Tracker | None = None
        self._start(pipeline)

    def _start(self, pipeline: Pipeline) -> None:
        """Hear the last few seconds again, unless the tracker has been kept."""
        trained, watchlist = pipeline.model.trained, pipeline.model.watchlist
        if trained and not self._tracker:
            self._tracker = Tracker(trained)
            for part in self._recent:
                self._tracker.update(part)
        self._scores: Floats = np.zeros(len(pipeline.model.topics))
        self._peaks = Peaks(self._scores)
        self._watch = Watch(watchlist) if watchlist else None
        if self._watch:
            for part in self._recent:
                self._watch.lift(np.zeros_like(self._scores), part)
        if self._tracker and trained:
            self._scores[: len(trained.topics)] = self._tracker.scores()
        self._view: tuple[Pipeline, deque[tuple[float, Floats]]] = pipeline, deque(maxlen=_HISTORY)

    @property
    def pipeline(self) -> Pipeline:
        return self._view[0]

    @property
    def peaks(self) -> dict[str, float]:
        earlier, places = self._earlier_peaks, self.pipeline.enabled
        peaks = self._peaks.values.tolist()
        return {name: max(peaks[at], earlier.get(name, 0)) for name, at in places.items()}

    @property
    def firing(self) -> list[str]:
        return [name for name, alarm in list(self._alarms.items()) if alarm.firing]

    def view(self) -> tuple[Pipeline, list[tuple[float, Floats]]]:
        """Return the recent times and scores, and what they refer to. Any thread may ask."""
        pipeline, history = self._view
        return pipeline, list(history)

    def _score(self, part: Heard) -> Floats:
        scores = np.zeros_like(self._scores)
        if self._tracker:
            trained = self._tracker.update(part)
            scores[: len(trained)] = trained
        if self._watch:
            self._watch.lift(scores, part)
        return scores

    def update(self, heard: Sequence[Heard]) -> list[Alert]:
        pipeline, history = self._view
        alerts = []
        for part in heard:
            self._scores = scores = self._score(part)
            self._recent.append(part)
            history.append((part.until, scores))
            self._peaks.add(scores, len(part.posteriors) > 0)
            for topic in (scores >= pipeline.thresholds).nonzero()[0].tolist():
                self._alarms.setdefault(pipeline.model.topics[topic], Alarm())
            for name, alarm in list(self._alarms.items()):
                topic = pipeline.enabled[name]
                score = scores[topic] if pipeline.covers(name, self.source, self.party) else 0.0
                if change := alarm.step(pipeline.rules[topic], score, part.until):
                    alerts.append(self._alert(change, name, part.until))
                if alarm.since is None:
                    del self._alarms[name]
        return alerts

    def retune(self, pipeline: Pipeline, now: float) -> list[Alert]:
        """Go on under new rules. A new model, or new keywords, hear the last seconds again."""
        alerts = self._drop([name for name in self._alarms if name not in pipeline.enabled], now)
        if pipeline.model is self.pipeline.model:
            self._view = pipeline, self._view[1]
        else:
            self._earlier_peaks = self.peaks
            if not pipeline.model.trained_alike(self.pipeline.model):
                self._tracker = None
            self._start(pipeline)
        return alerts

    def hang_up(self, now: float) -> list[Alert]:
        """Clear the alerts that are still raised."""
        return self._drop(list(self._alarms), now)

    def withdraw(self, alert: Alert) -> None:
        """Take back a raised alert. If the score stays up, it is raised again a little later."""
        if alert.topic in self._alarms:
            self._alarms[alert.topic] = Alarm(since=alert.offset_seconds + _SECOND_CHANCE)

    def _drop(self, names: list[str], now: float) -> list[Alert]:
        return [
            self._alert("cleared", name, now) for name in names if self._alarms.pop(name).firing
        ]

    def _evidence(self, topic: int) -> tuple[Evidence, ...]:
        """Keywords take their places first."""
        trained, threshold = self.pipeline.model.trained, self.pipeline.rules[topic].threshold
        hits = self._watch.evidence(topic, threshold) if self._watch else []
        words = []
        if self._tracker and trained and topic < len(trained.topics):
            if not hits or self._tracker.scores()[topic] >= threshold:
                words = list(self._tracker.evidence(topic))
        apart = [w for w in words if not any(h.start < w.end and w.start < h.end for h in hits)]
        return tuple(sorted([*hits, *apart][:MOST], key=lambda item: item.start))

    def _alert(self, change: Change, name: str, now: float) -> Alert:
        topic, evidence = self.pipeline.enabled[name], None
        if self.pipeline.evidence:
            evidence = self._evidence(topic) if change == "raised" else ()
        score, threshold = float(self._scores[topic]), self.pipeline.rules[topic].threshold
        return Alert(change, self.channel, name, score, threshold, now, evidence)
