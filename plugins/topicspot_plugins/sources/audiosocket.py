"""Takes calls from Asterisk's AudioSocket: one TCP connection for each."""

import asyncio
import contextlib
import logging
import os
import socket
import time
from typing import ClassVar

from pydantic import Field

from topicspot.audio.audiosocket import Audio, Ended, Parser, Started
from topicspot.errors import ProtocolError
from topicspot.runtime.call import Leg
from topicspot.runtime.engine import Engine
from topicspot.runtime.settings import Address, Duration, HostPort, Listener, Section, cannot_listen
from topicspot_plugins.sources.ticking import every_tick

log = logging.getLogger(__name__)


class AudioSocketSettings(Listener):
    name: str = "audiosocket"
    listen: Address = HostPort("127.0.0.1", 9092)
    handshake_timeout: Duration = Field(5.0, gt=0)
    idle_timeout: Duration = Field(60.0, gt=0)


class _Connection(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(
        self, settings: AudioSocketSettings, engine: Engine, connections: set[_Connection]
    ) -> None:
        self._settings, self._engine, self._connections = settings, engine, connections
        self._parser = Parser()
        self._leg: Leg | None = None
        self._name = "a connection"
        self._deadline = time.monotonic() + settings.handshake_timeout
        self._had_audio = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport
        self._connections.add(self)
        host = (transport.get_extra_info("peername") or ["0.0.0.0"])[0]  # none once it is reset
        self._name = f"a connection from {host}"
        if not self._settings.admits(host):
            self._end("refused", "that address is not under allow")

    def data_received(self, data: bytes) -> None:
        try:
            for event in self._parser.feed(data):
                self._handle(event)
        except ProtocolError as error:
            self._end("error", str(error))
        if self._leg and self._leg.full and not self._leg.end_reason:
            self._transport.pause_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.discard(self)
        if self._leg and not self._leg.end_reason:
            self._end(
                "error" if exc else "hangup", "" if self._had_audio else "it brought no audio"
            )

    def tend(self, now: float) -> None:
        if self._leg and not self._transport.is_reading():
            if not self._leg.full:
                self._deadline = now + self._settings.idle_timeout
                self._transport.resume_reading()
        elif now > self._deadline and not self._transport.is_closing():
            self._end("timeout", f"no {'audio' if self._leg else 'UUID'} came in time")

    def shut_down(self) -> None:
        """Take what the kernel has already received, and end the call."""
        if not self._transport.is_closing():
            link = self._transport.get_extra_info("socket")
            size = link.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
            with contextlib.suppress(OSError):
                self.data_received(os.read(link.fileno(), size))
            self._end("shutdown")

    def _handle(self, event: Started | Audio | Ended) -> None:
        if isinstance(event, Ended):
            self._end(event.reason)
            return
        self._deadline = time.monotonic() + self._settings.idle_timeout
        if isinstance(event, Started):
            # A call that the engine refuses is still drained: Asterisk takes a failed write badly.
            self._name = f"call {event.call_id}"
            self._leg = self._engine.open_call(str(event.call_id), self._settings.metadata())
        elif self._leg:
            self._had_audio = True
            self._leg.feed(event.samples(), event.rate)

    def _end(self, reason: str, complaint: str = "") -> None:
        if complaint:
            log.warning("ended %s: %s", self._name, complaint)
        if self._leg:
            self._leg.end(reason)
        self._transport.close()


class AudioSocketSource:
    Settings: ClassVar[type[Section]] = AudioSocketSettings

    def __init__(self, settings: AudioSocketSettings) -> None:
        self._settings = settings
        self._connections: set[_Connection] = set()

    async def start(self, engine: Engine) -> str:
        address = self._settings.listen
        try:
            self._server = await asyncio.get_running_loop().create_server(
                lambda: _Connection(self._settings, engine, self._connections),
                *address,
                backlog=4096,
            )
        except OSError as error:
            raise cannot_listen("audiosocket", address, error) from None
        self._chores = every_tick(engine, self._tend)
        return f"AudioSocket on {HostPort(*self._server.sockets[0].getsockname()[:2])}"

    async def stop(self) -> None:
        self._chores.cancel()
        await asyncio.sleep(0.01)  # connections that were just accepted get to introduce themselves
        self._server.close()
        for connection in list(self._connections):
            connection.shut_down()

    def _tend(self, now: float) -> None:
        for connection in list(self._connections):
            connection.tend(now)
