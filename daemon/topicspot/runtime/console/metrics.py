"""The daemon's status in Prometheus's terms."""

from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily as Count
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.registry import Collector

from topicspot.runtime.status import Status


def _by(
    label: str, kind: type[Count | Gauge], name: str, text: str, values: Mapping[str, float]
) -> Metric:
    family = kind(f"topicspot_{name}", text, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


class _Metrics(Collector):
    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status
        engine, load = status.engine, status.engine.load
        yield Gauge("topicspot_open_calls", "Calls being screened.", len(engine))
        yield Gauge("topicspot_load_ratio", "Share of the cores that they take.", engine.share)
        yield Gauge("topicspot_lag_seconds", "How far the worst call is behind.", load.lag)
        yield Gauge(
            "topicspot_store_up", "1 while events reach the disk.", not status.store.failure
        )
        yield Gauge("topicspot_sequence", "The last event's number.", status.store.last)
        yield Count("topicspot_audio_seconds", "Audio screened.", load.audio_seconds)
        yield Count("topicspot_dropped_audio_seconds", "Audio not screened.", load.dropped_seconds)
        yield Gauge("topicspot_workers", "Processes that screen calls.", load.n_workers)
        yield Count("topicspot_replaced_workers", "Workers that died.", engine.n_replaced)
        calls = {what: status.calls[what] for what in ("started", "ended", "unscreened")}
        yield _by("event", Count, "calls", "Calls.", calls)
        alerts = {topic: status.alerts[topic] for topic in engine.pipeline.model.topics}
        yield _by("topic", Count, "alerts", "Alerts raised.", alerts)
        yield _by("stage", Count, "stage_seconds", "Time spent.", dict(load.stage_seconds))
        reloads = {what: status.reloads[what] for what in ("done", "refused")}
        yield _by("outcome", Count, "reloads", "Reloads of the configuration.", reloads)
        backlogs = {courier.name: courier.backlog for courier in status.couriers}
        yield _by("sink", Gauge, "sink_backlog", "Events that a sink has yet to take.", backlogs)


def registry_of(status: Status) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Metrics(status))
    ProcessCollector(registry=registry)
    return registry
