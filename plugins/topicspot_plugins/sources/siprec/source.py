"""The SIP sockets: UDP and TCP on one port, or TLS."""

import asyncio
import socket
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

from topicspot.errors import ProtocolError
from topicspot.runtime.engine import Engine
from topicspot.runtime.settings import HostPort, Section, cannot_listen
from topicspot_plugins.sources.siprec.agent import Agent, Peer
from topicspot_plugins.sources.siprec.message import StreamParser, parse_datagram, received_from
from topicspot_plugins.sources.siprec.settings import SiprecSettings
from topicspot_plugins.sources.ticking import Complaints, every_tick
from topicspot_plugins.sources.udp import Datagram, UdpPort

_MOST_UNSENT = 1 << 20  # bytes of responses that a peer has not read


class SiprecSource:
    Settings: ClassVar[type[Section]] = SiprecSettings

    def __init__(self, settings: SiprecSettings) -> None:
        self._settings, self._complain = settings, Complaints()
        self._udp: UdpPort | None = None
        self._links: set[asyncio.StreamWriter] = set()

    async def start(self, engine: Engine) -> str:
        settings, tls = self._settings, self._settings.tls
        self._agent = Agent(settings, engine, self._complain)
        try:
            self._server = await asyncio.start_server(
                self._converse,
                *settings.listen,
                backlog=1024,
                ssl=tls.context() if tls else None,
                ssl_handshake_timeout=settings.handshake_timeout if tls else None,
            )
            self._address = HostPort(*self._server.sockets[0].getsockname()[:2])
            self._udp = None if tls else UdpPort(self._address, self._receive)
        except OSError as error:
            raise cannot_listen("siprec", settings.listen, error) from None
        self._chores = every_tick(engine, self._agent.tend, 0.1)
        return f"SIPREC on {self._address}"

    async def stop(self) -> None:
        self._chores.cancel()
        self._server.close()
        if self._udp:
            self._udp.close()
        for link in self._links:
            link.transport.abort()
        self._agent.stop()

    def _admits(self, host: str) -> bool:
        if not (admitted := self._settings.admits(host)):
            self._complain("ignored SIP from %s: that address is not under allow", host)
        return admitted

    def _contact_for(self, peer: Any) -> HostPort:
        host = str(self._settings.public_address or self._address.host)
        if host in ("0.0.0.0", "::"):  # ask the routing table; this sends nothing
            with socket.socket(self._server.sockets[0].family, socket.SOCK_DGRAM) as probe:
                probe.connect(peer)
                host = probe.getsockname()[0].removeprefix("::ffff:")
        return HostPort(host, self._address.port)

    def _receive(self, datagrams: list[Datagram]) -> None:
        for data, address in datagrams:
            try:
                if self._admits(address[0]) and (request := parse_datagram(data)):
                    port = received_from(request, *address[:2])
                    reply = partial(self._send, (address[0], port, *address[2:]))
                    self._agent.handle(request, Peer(reply, self._contact_for(address), "udp"))
            except (ProtocolError, OSError) as error:
                self._complain("ignored a SIP message from %s: %s", address[0], error)

    def _send(self, address: Any, data: bytes) -> None:
        assert self._udp
        with suppress(OSError):  # as if it were lost: the peer will ask again
            self._udp.send(data, address)

    async def _converse(self, reader: asyncio.StreamReader, link: asyncio.StreamWriter) -> None:
        """Sessions outlive their connection, which a peer may close and open again."""

        def reply(data: bytes) -> None:
            if link.transport.get_write_buffer_size() > _MOST_UNSENT:
                link.transport.abort()
            elif not link.is_closing():
                link.write(data)

        address, parser = link.get_extra_info("peername") or ("0.0.0.0", 0), StreamParser()
        self._links.add(link)
        try:
            if not self._admits(address[0]):
                return
            peer = Peer(reply, self._contact_for(address), "tls" if self._settings.tls else "tcp")
            async with asyncio.timeout(self._settings.handshake_timeout) as first_message:
                while data := await reader.read(1 << 16):
                    if data == b"\r\n\r\n":  # a keep-alive, which wants its answer (RFC 5626)
                        reply(b"\r\n")
                    for request in parser.feed(data):
                        first_message.reschedule(None)
                        received_from(request, *address[:2])
                        self._agent.handle(request, peer)
        except (ProtocolError, OSError) as error:
            cause = "no request came in time" if isinstance(error, TimeoutError) else error
            self._complain("closed a SIP connection from %s: %s", address[0], cause)
        finally:
            self._links.discard(link)
            link.close()
