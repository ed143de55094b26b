"""Follows a daemon's events: each one once and in order, across gaps, restarts and dead links.

with Client("tcp://127.0.0.1:5556", "tcp://127.0.0.1:5557", place=Path("place.json")) as client:
    for event in client:
        print(event.type, event.data)
"""

import json
import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import zmq

from topicspot.alerts.keys import key_pair, public_key
from topicspot.errors import TopicspotError
from topicspot.output import replacing

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Event:
    type: str
    sequence: int
    data: dict[str, Any]
    envelope: dict[str, Any]  # the whole CloudEvent

    @classmethod
    def parse(cls, body: bytes) -> Self:
        try:
            whole = json.loads(body)
            return cls(whole["type"], int(whole["data"]["sequence"]), whole["data"], whole)
        except ValueError, TypeError, KeyError:
            raise TopicspotError("what came is not a topicspot event; check the endpoint") from None

    @property
    def run(self) -> str:
        """Changes each time the daemon starts."""
        return str(self.envelope["id"]).partition("-")[0]


@dataclass(frozen=True)
class _Place:
    """The last event that was dealt with. The id and source are empty if it was never seen."""

    sequence: int
    id: str = ""
    source: str = ""


class Client:
    """Iterate over it for events. Heartbeats are not among them.

    With `after` or a saved `place` it starts from there; otherwise from when it connects. The place
    is saved when the next event is asked for, so one that a crash interrupts comes again.
    """

    def __init__(
        self,
        endpoint: str,
        replay: str | None = None,
        *,
        after: int | None = None,
        place: Path | None = None,
        server_key: Path | None = None,
        key: Path | None = None,
        patience: float = 5.0,
    ) -> None:
        if (server_key is None) != (key is None):
            raise TopicspotError(
                "CURVE needs both the daemon's public key and this client's secret"
            )
        if not replay and (after is not None or place):
            raise TopicspotError("starting from an earlier event needs the replay endpoint")
        self._keys = (public_key(server_key), *key_pair(key)) if server_key and key else None
        self._endpoint, self._replay, self._patience = endpoint, replay, patience
        self._file = place
        self._place = self._saved_place() if after is None else _Place(after)
        self._run: str | None = None  # the run of the daemon that our place was checked against
        self.connected: bool | None = None
        self._deadline = time.monotonic() + patience
        if replay:
            self._connect(zmq.REQ, replay).close()
        self._live = self._connect(zmq.SUB, endpoint)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._live.close()

    def __iter__(self) -> Iterator[Event]:
        return follow([self])

    def poll(self) -> Iterator[Event]:
        """Wait up to `patience` for word from the daemon, and yield the events that it brings."""
        self._live.poll(round(self._patience * 1000) + 1)
        return self._take()

    def _take(self) -> Iterator[Event]:
        heard = bool(self._live.poll(0))
        if not heard and time.monotonic() < self._deadline:
            return
        self._deadline = time.monotonic() + self._patience
        if heard != self.connected:
            log.info("%s %s", "listening to" if heard else "waiting for", self._endpoint)
        self.connected = heard
        if not heard:  # a dead link looks like a quiet one, so make a new one
            self._live.close()
            self._live = self._connect(zmq.SUB, self._endpoint)
            return
        event = Event.parse(self._live.recv_multipart()[-1])
        is_news = event.type != "topicspot.heartbeat"
        before = event.sequence - is_news
        if self._place is None:
            self._run = event.run
            self._move(_Place(before, "", event.envelope["source"]))
        assert self._place is not None
        if self._replay and (event.run != self._run or before > self._place.sequence):
            yield from self._catch_up(self._replay)
            return
        if not self._replay and before != self._place.sequence:
            self._skip_to(before)
        if is_news and before == self._place.sequence:
            yield from self._deliver(event)

    def _deliver(self, event: Event) -> Iterator[Event]:
        yield event
        self._move(_Place(event.sequence, event.envelope["id"], event.envelope["source"]))

    def _catch_up(self, replay: str) -> Iterator[Event]:
        """Fetch all that follows our place. Without an answer, the next heartbeat tries again."""
        while True:
            place = self._place
            assert place is not None
            with self._connect(zmq.REQ, replay) as socket:
                # Sending can block too, once a handshake has been refused.
                socket.sndtimeo = socket.rcvtimeo = round(self._patience * 1000)
                try:
                    # From one earlier, to check that the daemon's history is the one we know.
                    socket.send_json({"after": place.sequence - 1})
                    first, *bodies = socket.recv_multipart()
                except zmq.Again:
                    log.warning("no answer from %s", replay)
                    return
            header, events = json.loads(first), list(map(Event.parse, bodies))
            if "error" in header:
                log.warning("%s: %s", replay, header["error"])
                return
            ours = [
                event.envelope["id"] for event in events[:1] if event.sequence == place.sequence
            ]
            replaced = place.source not in ("", header["source"])
            if (
                replaced
                or place.sequence > header["last"]
                or (place.id and ours not in ([], [place.id]))
            ):
                log.warning("the daemon's store has lost events that we saw; following its numbers")
                start = 0 if replaced else header["run_began_after"]
                self._move(_Place(start, "", header["source"]))
                continue
            for event in events[len(ours) :]:
                self._skip_to(event.sequence - 1)
                yield from self._deliver(event)
            if len(events) == len(ours) or events[-1].sequence == header["last"]:
                self._skip_to(header["last"])
                self._run = header["run"]
                return

    def _skip_to(self, sequence: int) -> None:
        assert self._place is not None
        if sequence > self._place.sequence:
            cause = "they are no longer stored" if self._replay else "there is no replay endpoint"
            log.warning("missed %d events: %s", sequence - self._place.sequence, cause)
        if sequence != self._place.sequence:
            self._move(_Place(sequence, "", self._place.source))

    def _move(self, place: _Place) -> None:
        self._place = place
        if self._file:
            with replacing(self._file) as file:
                file.write(json.dumps({"version": 1, **asdict(place)}).encode())

    def _saved_place(self) -> _Place | None:
        if not (self._file and self._file.exists()):
            return None
        try:
            saved = json.loads(self._file.read_bytes())
            return _Place(int(saved["sequence"]), saved["id"], saved["source"])
        except OSError, ValueError, TypeError, KeyError:
            raise TopicspotError(f"{self._file} does not hold a client's place") from None

    def _connect(self, kind: int, endpoint: str) -> zmq.Socket[bytes]:
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
        socket.linger, socket.ipv6 = 0, "[" in endpoint
        if self._keys:
            socket.curve_serverkey, socket.curve_publickey, socket.curve_secretkey = self._keys
        if kind == zmq.SUB:
            socket.subscribe(b"")
        try:
            socket.connect(endpoint)
        except zmq.ZMQError:
            socket.close()
            advice = "write it like tcp://127.0.0.1:5556"
            raise TopicspotError(f"{endpoint!r} is not a ZeroMQ endpoint; {advice}") from None
        return socket


def follow(clients: Sequence[Client]) -> Iterator[Event]:
    """Yield the events of several daemons: each daemon's in order. Some may be down."""
    while True:
        poller, soonest = zmq.Poller(), min(client._deadline for client in clients)
        for client in clients:
            poller.register(client._live, zmq.POLLIN)
        poller.poll(max(round((soonest - time.monotonic()) * 1000) + 1, 0))
        for client in clients:
            yield from client._take()
