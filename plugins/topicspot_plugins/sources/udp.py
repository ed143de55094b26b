"""UDP sockets that are read once a tick, so the kernel must hold all that comes in between."""

import asyncio
import socket
from collections.abc import Callable
from typing import Any

from topicspot.runtime.settings import HostPort

Datagram = tuple[bytes, Any]  # with the sender's address
_ROOM = 1 << 22  # enough for one sender
_MOST_SOCKETS = 64
_MOST_AT_ONCE = 20_000  # datagrams, so that a flood leaves time for everything else


class UdpPort:
    """Hands `receive` all that has come, in one list. Raises OSError if the port is taken."""

    def __init__(
        self, address: HostPort, receive: Callable[[list[Datagram]], None], room: int = _ROOM
    ) -> None:
        """`room` is in bytes, and a small packet takes about a kilobyte of it."""
        self._receive, self._loop = receive, asyncio.get_running_loop()
        family, *_, place = socket.getaddrinfo(*address, type=socket.SOCK_DGRAM)[0]
        self._sockets = [first := self._bind(family, place, room, shared=False)]
        self.address = HostPort(*first.getsockname()[:2])
        self.send = first.sendto
        # The kernel caps each socket's buffer, but deals senders out to the sockets of a port.
        n_sockets = min(
            room // first.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF), _MOST_SOCKETS
        )
        if room > _ROOM and n_sockets > 1:
            first.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            for _ in range(n_sockets - 1):
                self._sockets.append(self._bind(family, first.getsockname(), room, shared=True))
        for each in self._sockets:
            self._loop.add_reader(each, self._read, each)

    @staticmethod
    def _bind(family: int, place: Any, room: int, shared: bool) -> socket.socket:
        made = socket.socket(family, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        try:
            made.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, room)
            made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, shared)
            made.bind(place)
        except OSError:
            made.close()
            raise
        return made

    def _read(self, each: socket.socket) -> None:
        datagrams, read = [], each.recvfrom
        try:
            for _ in range(_MOST_AT_ONCE):
                datagrams.append(read(65535))
        except OSError:  # that was all
            pass
        if datagrams:
            self._receive(datagrams)

    def close(self) -> None:
        """What has already arrived is still handed over."""
        for each in self._sockets:
            self._loop.remove_reader(each)
            self._read(each)
        for each in self._sockets:
            each.close()
