"""What the console and the metrics can see of the daemon. They read it from their own thread."""

import time
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from topicspot.alerts.events import Event
from topicspot.alerts.store import Store
from topicspot.runtime.courier import Courier
from topicspot.runtime.engine import Engine

_STALLED = 10.0  # seconds without a tick


@dataclass
class Status:
    engine: Engine
    store: Store
    couriers: Sequence[Courier]
    last_tick: float = field(default_factory=time.monotonic)
    reloads: Counter[str] = field(default_factory=Counter)  # by outcome
    calls: Counter[str] = field(default_factory=Counter)  # started, ended and unscreened
    alerts: Counter[str] = field(default_factory=Counter)  # by topic
    recent_alerts: deque[dict[str, Any]] = field(default_factory=lambda: deque(maxlen=50))
    recent_peaks: deque[dict[str, float]] = field(default_factory=lambda: deque(maxlen=1000))

    def note(self, events: Sequence[Event]) -> None:
        self.last_tick = time.monotonic()
        for event in events:
            if event.type == "alert.raised":
                self.alerts[event.data["topic"]] += 1
                self.recent_alerts.appendleft({**event.data, "time": time.time()})
            elif event.type.startswith("call."):
                self.calls[event.type.removeprefix("call.")] += 1
            if event.type == "call.ended":
                self.recent_peaks.append(event.data["scores"])
        while (
            self.recent_alerts
            and self.recent_alerts[-1]["time"] < time.time() - self.store.retention
        ):
            self.recent_alerts.pop()

    def problems(self) -> list[str]:
        found = [f"events cannot be stored: {self.store.failure}"] if self.store.failure else []
        if time.monotonic() - self.last_tick > _STALLED:
            found.append("the engine has stalled")
        if self.engine.draining:
            found.append("the daemon is about to stop")
        return found
