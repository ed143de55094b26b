"""Stores events, publishes them over ZeroMQ, and serves them again to those who missed them."""

import fcntl
import itertools
import json
import sqlite3
import time
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import zmq
from zmq.auth.thread import ThreadAuthenticator

from topicspot.alerts.events import HEARTBEAT, Event
from topicspot.alerts.keys import key_pair, public_key
from topicspot.alerts.store import Store
from topicspot.errors import TopicspotError
from topicspot.runtime.config import Curve, Publish

PAGE = 2000  # events in one reply
_BACKLOG = 10_000  # events that are queued for a subscriber that is not reading
_REQUESTS_A_TICK = 8
_LINGER_MS = 3000


class Keys:
    """The daemon's key pair, and the judge of its clients' keys."""

    def __init__(self, settings: Curve) -> None:
        self.public, self.secret = key_pair(settings.key)
        self._clients = set(map(public_key, settings.clients))

    def callback(self, domain: str, key: bytes) -> bool:
        return key in self._clients


class Publisher:
    def __init__(self, settings: Publish, keys: Keys | None, store: Store) -> None:
        self._heartbeat, self._keys, self._store = settings.heartbeat, keys, store
        self._beats, self._next_beat = itertools.count(), 0.0
        with ExitStack() as stack:
            self._context = stack.enter_context(zmq.Context())
            if keys:  # before any socket is bound: without it, CURVE admits every key
                guard = ThreadAuthenticator(self._context)
                guard.start()
                stack.callback(guard.stop)
                guard.configure_curve_callback(credentials_provider=keys)
            self._live = self._bind(stack, zmq.PUB, "bind", settings.bind)
            replay = settings.replay
            self._replay = self._bind(stack, zmq.ROUTER, "replay", replay) if replay else None
            self.close = stack.pop_all().close
        self.endpoints = {
            what: socket.getsockopt_string(zmq.LAST_ENDPOINT)
            for what, socket in (("publishing", self._live), ("replay", self._replay))
            if socket
        }

    def _bind(self, stack: ExitStack, kind: int, key: str, endpoint: str) -> zmq.Socket[bytes]:
        socket: zmq.Socket[bytes] = self._context.socket(kind)
        stack.callback(socket.close, _LINGER_MS if kind == zmq.PUB else 0)
        socket.sndhwm = _BACKLOG if kind == zmq.PUB else 4
        socket.maxmsgsize, socket.ipv6 = 4096, "[" in endpoint
        if self._keys:
            socket.curve_publickey, socket.curve_secretkey = self._keys.public, self._keys.secret
            socket.curve_server = True
        try:
            if endpoint.startswith("ipc://") and not endpoint.startswith("ipc://@"):
                # ZeroMQ would let a second daemon take the path over without a word.
                path = Path(endpoint.removeprefix("ipc://") + ".lock")
                lock = stack.enter_context(path.open("w"))
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            socket.bind(endpoint)
        except (zmq.ZMQError, OSError) as error:
            in_use = isinstance(error, BlockingIOError)
            cause = "Address already in use" if in_use else zmq.strerror(error.errno or 0)
            raise TopicspotError(f"publish.{key}: cannot use {endpoint}: {cause}") from None
        return socket

    def publish(self, events: Iterable[Event]) -> None:
        """Send `events` and any heartbeat that is due, and answer replay requests. Never waits."""
        store = self._store
        for event in store.append(events):
            self._live.send_multipart([event.subject.encode(), event.body])
        if (now := time.monotonic()) >= self._next_beat:
            self._next_beat = now + self._heartbeat
            body = HEARTBEAT.encode(store.source, f"{store.run}-h{next(self._beats)}", store.last)
            self._live.send_multipart([HEARTBEAT.subject.encode(), body])
        for _ in range(_REQUESTS_A_TICK):
            if not (self._replay and self._replay.poll(0)):
                break
            *address, request = self._replay.recv_multipart()
            self._replay.send_multipart([*address, *self._answer(request)])

    def _answer(self, request: bytes) -> list[bytes]:
        store = self._store
        try:
            events = store.read(int(json.loads(request)["after"]), PAGE)
        except ValueError, TypeError, KeyError, OverflowError, RecursionError:
            return [json.dumps({"error": 'send JSON like {"after": 0}'}).encode()]
        except sqlite3.Error as error:
            return [json.dumps({"error": f"the store cannot be read: {error}"}).encode()]
        header = {
            "source": store.source,
            "last": store.last,
            "run": store.run,
            "run_began_after": store.run_began_after,
        }
        return [json.dumps(header).encode(), *(event.body for event in events)]
