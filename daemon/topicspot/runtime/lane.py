"""One worker's calls: what to send it, and the events that its reports come to."""

import itertools
import time
from dataclasses import replace

from topicspot.alerts.events import Alert, Event, call_event
from topicspot.audio import RATE
from topicspot.runtime.call import Call
from topicspot.runtime.pipeline import Pipeline
from topicspot.runtime.screener import History, Order, Report
from topicspot.runtime.workers import Worker

_TICK_SECONDS = 100  # of audio in one order, shared out between the calls that have a backlog
_LEAST_SHARE = RATE  # samples, however many calls there are
_WATCH_SECONDS = 5.0


class Progress:
    """How far one call has been screened. The console reads it from its own thread."""

    def __init__(self, call: Call, pipeline: Pipeline) -> None:
        self.call, self.began = call, time.monotonic()
        self.raised: dict[tuple[int, str], Alert] = {}
        self.told: tuple[object, ...] = ()  # what the worker's idea of the parties was made from
        self.flushed = False
        self.watched_until = 0.0
        self.histories: tuple[Pipeline, list[History]] = pipeline, [[]] * call.n_channels

    def firing(self, channel: int) -> list[str]:
        return [topic for at, topic in list(self.raised) if at == channel]

    def watch(self, channel: int) -> tuple[Pipeline, History]:
        """Return recent scores and what they refer to. Only watched calls' scores are fetched."""
        self.watched_until = time.monotonic() + _WATCH_SECONDS
        pipeline, histories = self.histories
        return pipeline, histories[channel]


class Lane:
    def __init__(self, worker: Worker, pipeline: Pipeline) -> None:
        self.worker, self._pipeline = worker, pipeline
        self.calls: dict[int, Progress] = {}
        self.n_channels = 0  # of the calls that have not hung up
        self.sent_at: float | None = None  # while the worker has an order
        self.audio_seconds = 0.0  # in that order
        self.hurried = False  # more audio is waiting than a tick brings
        self._keys = itertools.count()

    def add(self, call: Call) -> None:
        self.calls[next(self._keys)] = Progress(call, self._pipeline)
        self.n_channels += call.n_channels

    def lag(self, now: float) -> float:
        """A peer that sends faster than real time has a queue, but is not behind."""
        lags = (
            min(queued / RATE, now - progress.began - progress.call.n_taken / RATE)
            for progress in self.calls.values()
            if (queued := progress.call.legs[0].n_queued) > _LEAST_SHARE
        )
        return max(0.0, max(lags, default=0.0))

    def order(self, now: float, pipeline: Pipeline) -> Order:
        """Take the audio that has come. A backlog gets its share, and holds up no one."""
        order, self._pipeline, self.sent_at = Order(), pipeline, now
        sizes = [progress.call.ready(now) for progress in self.calls.values()]
        n_behind = sum(size > _LEAST_SHARE for size in sizes)
        share = max(_TICK_SECONDS * RATE // max(n_behind, 1), _LEAST_SHARE)
        self.hurried, n_samples = n_behind > 0, 0
        for (key, progress), size in zip(self.calls.items(), sizes, strict=True):
            call = progress.call
            if (known := (call.metadata, call.speakers, call.note.parties)) != progress.told:
                parties = [call.facts(at).get("party", "") for at in range(call.n_channels)]
                order.parties[key], progress.told = (
                    (call.metadata.get("source", ""), parties),
                    known,
                )
            if size:
                samples = call.take(min(size, share))
                order.audio[key], n_samples = samples.tobytes(), n_samples + samples.size
            if call.end_reason and size <= share and not progress.flushed:
                order.ended.append(key)
                progress.flushed, self.n_channels = True, self.n_channels - call.n_channels
            elif call.lulled and not size:
                call.lulled = False
                if all(leg.lulled for leg in call.legs) and not progress.flushed:
                    order.lulled.append(key)
            if progress.watched_until > now:
                order.watched.append(key)
        self.audio_seconds = n_samples / RATE
        return order

    def settle(self, report: Report) -> tuple[list[Event], list[Call]]:
        """Return the events in a report, and the calls that are over."""
        self.sent_at = None
        for key, histories in report.histories.items():
            self.calls[key].histories = self._pipeline, histories
        events = [_alert_event(self.calls[key], alert) for key, alert in report.alerts]
        over = [self.calls.pop(key).call for key in report.finished]
        for call, scores in zip(over, report.finished.values(), strict=True):
            facts = {"seconds": call.n_taken / RATE, "scores": scores, "reason": call.end_reason}
            events.append(call_event("ended", call.call_id, call.facts(), **facts))
        return events, over

    def abandon(self) -> tuple[list[Event], list[Call]]:
        """The same as `settle`, when the worker has died."""
        events = []
        for progress in self.calls.values():
            call = progress.call
            for alert in list(progress.raised.values()):
                evidence = None if alert.evidence is None else ()
                cleared = replace(alert, change="cleared", evidence=evidence, confirmed=None)
                events.append(_alert_event(progress, cleared))
            call.give_up()
            events.append(call_event("unscreened", call.call_id, call.facts(), reason="worker"))
        return events, [progress.call for progress in self.calls.values()]


def _alert_event(progress: Progress, alert: Alert) -> Event:
    if alert.change == "raised":
        progress.raised[alert.channel, alert.topic] = alert
    else:
        progress.raised.pop((alert.channel, alert.topic), None)
    return alert.event(progress.call.call_id, progress.call.facts(alert.channel))
