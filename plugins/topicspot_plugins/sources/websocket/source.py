"""The WebSocket server. Each connection is one call."""

import asyncio
import logging
import time
from typing import ClassVar

from aiohttp import WSCloseCode, WSMsgType, web

from topicspot.audio.codecs import Decoder, decoder_for
from topicspot.errors import ProtocolError
from topicspot.runtime.call import Leg
from topicspot.runtime.engine import Engine
from topicspot.runtime.settings import HostPort, Section, cannot_listen
from topicspot.runtime.tokens import is_secret
from topicspot_plugins.sources.ticking import Complaints, every_tick
from topicspot_plugins.sources.websocket.access import WebSocketSettings
from topicspot_plugins.sources.websocket.dialects import (
    Asterisk,
    Dialect,
    Media,
    Pcm,
    Start,
    Twilio,
)

log = logging.getLogger(__name__)
MOST_BYTES = 1 << 22  # in a message
_PATHS = ("/twilio", "/asterisk", "/pcm")
_SUBPROTOCOLS = ("media", "audio.jambonz.org", "audio.drachtio.org")


class _Connection:
    def __init__(
        self, settings: WebSocketSettings, engine: Engine, host: str, trusted: bool
    ) -> None:
        self._settings, self._engine, self._trusted = settings, engine, trusted
        self.name = f"a connection from {host}"
        self.deadline = time.monotonic() + settings.handshake_timeout
        self.tracks: list[tuple[Leg, Decoder, list[bytes]]] = []
        self.full = False
        self._flush_due = False

    def start(self, start: Start) -> None:
        if not (self._trusted or is_secret(start.token, self._settings.token)):
            raise ProtocolError("it has neither the token nor Twilio's signature")
        decoders = [
            decoder_for(start.codec, start.rate, start.channels) for _ in range(start.n_tracks)
        ]
        metadata = self._settings.metadata(start.metadata)
        if start.n_tracks > 1:
            legs = self._engine.open_legs(start.call_id, metadata, start.n_tracks).legs
        else:
            legs = [self._engine.open_call(start.call_id, metadata, start.channels)]
        call = legs[0].call
        parties = enumerate(start.parties, call.legs.index(legs[0]))
        call.speakers = {**call.speakers, **{at: {"party": party} for at, party in parties}}
        self.name = f"call {call.call_id}"
        self.tracks = [(leg, decoder, []) for leg, decoder in zip(legs, decoders, strict=True)]
        self.prolong()

    def take(self, media: Media) -> None:
        """Audio is decoded once all the messages that have arrived are read."""
        if media.gap:
            self.flush()
            self.tracks[media.track][0].skip(media.gap)
        self.tracks[media.track][2].append(media.data)
        if not self._flush_due:
            self._flush_due = True
            asyncio.get_running_loop().call_soon(self.flush)

    def flush(self) -> None:
        self._flush_due = False
        for leg, decoder, packets in self.tracks:
            if packets:
                try:
                    leg.feed(decoder.decode(packets), decoder.rate)
                except ProtocolError as error:
                    if not leg.end_reason:
                        log.warning("ended %s: %s", self.name, error)
                    leg.end("error")
                packets.clear()
                self.full |= leg.full
                self.prolong()

    def prolong(self) -> None:
        self.deadline = time.monotonic() + self._settings.idle_timeout

    def end(self, reason: str) -> None:
        self.flush()
        for leg, *_ in self.tracks:
            leg.end(reason)


class WebSocketSource:
    Settings: ClassVar[type[Section]] = WebSocketSettings

    def __init__(self, settings: WebSocketSettings) -> None:
        self._settings, self._complain = settings, Complaints()
        self._connections: dict[_Connection, web.Request] = {}
        self._strangers: dict[web.RequestHandler, float] = {}  # which have asked for nothing yet

    async def start(self, engine: Engine) -> str:
        settings, self._engine = self._settings, engine
        application = web.Application()
        application.add_routes(web.get(path, self._serve) for path in _PATHS)
        quiet = logging.getLogger("topicspot_plugins.http")  # of peers that speak no HTTP
        quiet.disabled = True
        self._runner = web.AppRunner(application, access_log=None, logger=quiet, shutdown_timeout=1)
        await self._runner.setup()
        try:
            self._server = await asyncio.get_running_loop().create_server(
                self._greet,
                *settings.listen,
                backlog=4096,
                ssl=settings.tls.context() if settings.tls else None,
                ssl_handshake_timeout=settings.handshake_timeout if settings.tls else None,
            )
        except OSError as error:
            raise cannot_listen("websocket", settings.listen, error) from None
        self._chores = every_tick(engine, self._tend, 0.5)
        return f"WebSocket on {HostPort(*self._server.sockets[0].getsockname()[:2])}"

    async def stop(self) -> None:
        self._server.close()
        for _ in range(2):  # in which the sockets are read once more
            await self._engine.next_tick()
        self._chores.cancel()
        for connection in list(self._connections):
            self._drop(connection, "shutdown")
        await self._runner.cleanup()

    def _greet(self) -> web.RequestHandler:
        assert self._runner.server
        handler = self._runner.server()
        self._strangers[handler] = time.monotonic() + self._settings.handshake_timeout
        return handler

    def _tend(self, now: float) -> None:
        for handler, deadline in list(self._strangers.items()):
            if now > deadline + (0 if handler.transport else 1):  # TLS has its own timeout
                del self._strangers[handler]
                if handler.transport:
                    handler.transport.abort()
        for connection in [each for each in self._connections if now > each.deadline]:
            what = "audio" if connection.tracks else "start"
            log.warning("ended %s: no %s came in time", connection.name, what)
            self._drop(connection, "timeout")

    def _drop(self, connection: _Connection, reason: str) -> None:
        connection.end(reason)
        if transport := self._connections.pop(connection).transport:
            transport.abort()

    def _dialect(self, request: web.Request) -> Dialect:
        query = {key: value for key, value in request.query.items() if key != "token"}
        if request.path == "/pcm":
            return Pcm(query, self._settings.rate, self._settings.channels)
        return Twilio() if request.path == "/twilio" else Asterisk(query)

    async def _serve(self, request: web.Request) -> web.WebSocketResponse:
        settings, host = self._settings, request.remote or "0.0.0.0"
        if not settings.admits(host):
            self._complain("refused a WebSocket from %s: that address is not under allow", host)
            raise web.HTTPForbidden
        trusted = settings.vouches_for(request)
        if not (trusted or (settings.token and request.path == "/twilio")):  # it comes in `start`
            cause = (
                "its token or signature is wrong" if settings.has_secret() else "it is a web page"
            )
            self._complain("refused a WebSocket from %s: %s", host, cause)
            raise web.HTTPForbidden
        link = web.WebSocketResponse(
            protocols=_SUBPROTOCOLS, max_msg_size=MOST_BYTES, compress=False, timeout=2
        )
        await link.prepare(request)
        self._strangers.pop(request.protocol, None)
        connection, reason = _Connection(settings, self._engine, host, trusted), "error"
        self._connections[connection], code, complaint = request, WSCloseCode.OK, ""
        try:
            await self._listen(link, connection, self._dialect(request))
            reason = "hangup"
        except ProtocolError as error:
            log.warning("ended %s: %s", connection.name, error)
            code, complaint = WSCloseCode.POLICY_VIOLATION, str(error)
        except Exception:
            log.exception("ended %s", connection.name)
        finally:
            connection.end(reason)
            self._connections.pop(connection, None)
        await link.close(code=code, message=complaint.encode("ascii", "replace")[:120])
        return link

    async def _listen(
        self, link: web.WebSocketResponse, connection: _Connection, dialect: Dialect
    ) -> None:
        async for message in link:
            if message.type is WSMsgType.ERROR:
                raise ProtocolError(str(message.data))
            for event in dialect.feed(message.data):
                if isinstance(event, Media):
                    connection.take(event)
                elif isinstance(event, Start):
                    connection.start(event)
                else:
                    return
            while connection.full:
                await self._engine.next_tick()
                connection.full = any(leg.full for leg, *_ in connection.tracks)
                connection.prolong()
