"""The port on which one recorded stream arrives."""

import itertools
import time
from collections.abc import Iterator

import pylibsrtp

from topicspot.runtime.settings import HostPort
from topicspot_plugins.sources.rtp.packet import is_rtp, parse
from topicspot_plugins.sources.rtp.stream import RtpStream
from topicspot_plugins.sources.siprec.sdp import Crypto
from topicspot_plugins.sources.siprec.settings import SiprecSettings
from topicspot_plugins.sources.ticking import Complaints
from topicspot_plugins.sources.udp import Datagram, UdpPort

_MOST_TRIES = 500


class MediaPort:
    """Raises OSError if no port is free."""

    def __init__(
        self, settings: SiprecSettings, ports: Iterator[int], complain: Complaints
    ) -> None:
        self._settings, self._complain = settings, complain
        self.stream: RtpStream | None = None
        self.last = time.monotonic()  # when a packet last came
        self._crypto: Crypto | None = None
        self._srtp: pylibsrtp.Session | None = None
        for port in itertools.islice(ports, min(len(settings.rtp_ports), _MOST_TRIES)):
            try:
                self.udp = UdpPort(HostPort(settings.listen.host, port), self._receive)
                return
            except OSError as error:
                failure = error
        raise failure

    def use_key(self, crypto: Crypto | None) -> None:
        """The same key keeps its state, which counts how often the sequence has wrapped."""
        if crypto and not (self._crypto and self._crypto.key == crypto.key):
            policy = pylibsrtp.Policy
            profile = getattr(policy, f"SRTP_PROFILE_AES128_CM_SHA1_{crypto.suite[-2:]}")
            self._srtp = pylibsrtp.Session(
                policy(crypto.key, policy.SSRC_ANY_INBOUND, srtp_profile=profile)
            )
        self._crypto = crypto

    def _receive(self, datagrams: list[Datagram]) -> None:
        if not self.stream:
            return
        now, admitted = time.monotonic(), None
        for data, address in datagrams:
            if address != admitted and not self._settings.admits(address[0]):
                self._complain("ignored RTP from %s: that address is not under allow", address[0])
                continue
            admitted, packet = address, parse(self._opened(data) if self._crypto else data)
            if packet:
                self.last = now
                self.stream.put(packet, now)
        self.stream.release(now)

    def _opened(self, data: bytes) -> bytes:
        assert self._srtp
        if not is_rtp(data):
            return b""
        try:
            return self._srtp.unprotect(data)
        except (pylibsrtp.Error, ValueError) as error:
            self._complain("ignored SRTP on port %d: %s", self.udp.address.port, error)
            return b""
