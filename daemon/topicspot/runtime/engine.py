"""Admits calls, shares them out between the workers, and gathers the events."""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from topicspot.alerts.events import Event, call_event
from topicspot.runtime.call import Call, Leg
from topicspot.runtime.lane import Lane, Progress
from topicspot.runtime.load import Load
from topicspot.runtime.notes import Note, Notes
from topicspot.runtime.opinion import Reviewer
from topicspot.runtime.pipeline import Pipeline
from topicspot.runtime.workers import Fork, OwnProcess, with_news

log = logging.getLogger(__name__)
TICK = 0.2  # seconds between ticks, unless the engine is hurried
_STUCK_SECONDS = 30.0


class Engine:
    """`pipeline` and `max_calls` may be replaced between ticks; the recogniser must stay."""

    def __init__(
        self,
        pipeline: Pipeline,
        max_calls: int,
        reviewer: Reviewer | None = None,
        n_workers: int = 1,
        state_dir: Path = Path(),
    ) -> None:
        self.pipeline, self.max_calls, self._reviewer = pipeline, max_calls, reviewer
        self.state_dir = state_dir  # a source may keep files of its own there
        self.load, self.notes = Load(n_workers), Notes()
        self.draining = False  # the daemon is about to stop
        self.n_replaced = 0  # workers
        self._lanes = [self._new_lane() for _ in range(n_workers)]
        self._pairs: dict[Note, Call] = {}
        self._events: list[Event] = []
        self._ticked = asyncio.Event()

    def __len__(self) -> int:
        return sum(len(lane.calls) for lane in self._lanes)

    # For sources.

    def open_call(
        self, call_id: str, metadata: Mapping[str, str], n_channels: int = 1, name: str = ""
    ) -> Leg:
        """Begin a call whose audio is one stream. The dialplan knows it by `name`, or its id.

        Without room, subscribers are told that it goes unscreened, and its audio is thrown away.
        """
        note = self.notes.claim(name := name or call_id, call_id)
        if note.n_legs == 1 or n_channels > 1:
            leg = self._admit(note, metadata, [n_channels]).legs[0]
        else:
            call = self._pairs.get(note)
            if not call or call.end_reason or call.legs[note.leg_of(name)].connected:
                call = self._admit(note, metadata, [1, 1])
                if call.screened:
                    self._pairs[note] = call
            leg = call.legs[note.leg_of(name)]
        leg.connected = True
        return leg

    def open_legs(self, call_id: str, metadata: Mapping[str, str], n_legs: int) -> Call:
        """Begin a call whose channels arrive as separate streams. They are kept in step."""
        call = self._admit(self.notes.claim(call_id, call_id), metadata, [1] * n_legs)
        for leg in call.legs:
            leg.connected = True
        return call

    @property
    def has_room_to_spare(self) -> bool:
        """Say whether work that can wait should begin now."""
        if self.draining:
            return False
        return not len(self) or (
            len(self) < self.max_calls // 2 and self.load.has_room_for(self._n_channels * 1.1 + 1)
        )

    async def next_tick(self) -> None:
        """Wait until audio has been taken from the queues, and the events so far are published."""
        await self._ticked.wait()

    # For the daemon.

    @property
    def share(self) -> float:
        return self.load.share(self._n_channels)

    @property
    def busy(self) -> bool:
        return any(lane.sent_at is not None for lane in self._lanes)

    @property
    def hurried(self) -> bool:
        """A worker is idle although audio is waiting for it."""
        return any(lane.hurried and lane.sent_at is None for lane in self._lanes)

    def progress(self) -> list[Progress]:
        """Return every open call, the oldest first. Any thread may ask."""
        calls = [each for lane in list(self._lanes) for each in list(lane.calls.values())]
        return sorted(calls, key=lambda each: each.began)

    def end_all(self, reason: str) -> None:
        for each in self.progress():
            each.call.end(reason)

    def tick(self) -> list[Event]:
        """Hand the audio that has come to the idle workers, and return the events so far."""
        now = time.monotonic()
        for lane in list(self._lanes):
            if lane.sent_at is not None:
                lane.hurried = True
                if now > lane.sent_at + _STUCK_SECONDS and not with_news([lane.worker], 0):
                    self._replace(lane, "has stalled")
            elif lane.calls:
                self._send(lane, now)
            else:
                lane.hurried = False
        self.load.lag = max(lane.lag(now) for lane in self._lanes)
        self._ticked.set()
        self._ticked.clear()
        return self.collect(0)

    def collect(self, timeout: float) -> list[Event]:
        """Wait for some worker's report, and return the events so far."""
        news = with_news([lane.worker for lane in self._lanes], timeout)
        for lane in [lane for lane in self._lanes if lane.worker in news]:
            self._receive(lane)
        events, self._events = self._events, []
        return events

    def close(self) -> None:
        for lane in self._lanes:
            lane.worker.close()

    @property
    def _n_channels(self) -> int:
        return sum(lane.n_channels for lane in self._lanes)

    def _admit(self, note: Note, metadata: Mapping[str, str], channels: Sequence[int]) -> Call:
        call, n_calls = Call(note, metadata, channels, self.load), len(self)
        at_limit = n_calls >= self.max_calls
        if at_limit or (n_calls and not self.load.has_room_for(self._n_channels + call.n_channels)):
            reason = "max_calls" if at_limit else "overload"
            log.warning("call %s is not screened: %s, with %d calls", call.call_id, reason, n_calls)
            call.give_up()
            event = call_event("unscreened", call.call_id, call.facts(), reason=reason)
            self._conclude([event], [call])
        else:
            min(self._lanes, key=lambda lane: lane.n_channels).add(call)
            self._events.append(call_event("started", call.call_id, call.facts()))
        return call

    def _new_lane(self) -> Lane:
        alone = self.load.n_workers == 1
        worker = OwnProcess(self._reviewer) if alone else Fork(self.pipeline, self._reviewer)
        return Lane(worker, self.pipeline)

    def _send(self, lane: Lane, now: float) -> None:
        try:
            lane.worker.send(lane.order(now, self.pipeline), self.pipeline)
        except OSError:
            self._replace(lane, "has died")
        else:
            if isinstance(lane.worker, OwnProcess):
                self._receive(lane)

    def _receive(self, lane: Lane) -> None:
        try:
            report = lane.worker.receive()
        except OSError, EOFError:
            self._replace(lane, "has died")
        else:
            self.load.note_work(report.stage_seconds, lane.audio_seconds)
            self._conclude(*lane.settle(report))

    def _replace(self, lane: Lane, why: str) -> None:
        log.error("a worker %s and is replaced; its %d calls go unscreened", why, len(lane.calls))
        lane.worker.close()
        self._lanes[self._lanes.index(lane)] = self._new_lane()
        self.n_replaced += 1
        self._conclude(*lane.abandon())

    def _conclude(self, events: list[Event], over: list[Call]) -> None:
        self._events += events
        for call in over:
            call.over = True
            if self._pairs.get(call.note, call) is call:
                self._pairs.pop(call.note, None)
                self.notes.release(call.note)
