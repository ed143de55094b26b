"""One recording session: its streams, and the call that they feed."""

import logging
import secrets
import time
from collections.abc import Callable

from topicspot.errors import ProtocolError
from topicspot.runtime.call import Call
from topicspot.runtime.engine import Engine
from topicspot.runtime.notes import LONGEST_TEXT
from topicspot_plugins.sources.rtp.stream import RtpStream
from topicspot_plugins.sources.siprec import sdp
from topicspot_plugins.sources.siprec.media import MediaPort
from topicspot_plugins.sources.siprec.metadata import CONTENT_TYPES, Metadata
from topicspot_plugins.sources.siprec.settings import SiprecSettings

log = logging.getLogger(__name__)
MOST_STREAMS = 8
_HOLD_PATIENCE = 16  # times the idle timeout, while no stream is meant to send


class Session:
    def __init__(
        self,
        call_id: str,
        settings: SiprecSettings,
        engine: Engine,
        new_port: Callable[[], MediaPort],
    ) -> None:
        self._call_id, self._settings, self._engine = call_id[:LONGEST_TEXT], settings, engine
        self._new_port, self._metadata = new_port, Metadata()
        self._call: Call | None = None
        self._offer: list[sdp.Media] = []
        self._ports: dict[int, MediaPort] = {}  # by m= line, in the order of their channels
        self._answered: list[str] = []
        self._id, self._version, self._key = secrets.randbits(31), 0, secrets.token_bytes(30)
        self._last = time.monotonic()
        self.tag = secrets.token_hex(8)
        self.number = -1  # the last request's CSeq

    def update(self, parts: dict[str, bytes]) -> None:
        """Take the body of an INVITE or UPDATE.

        Raises ProtocolError for an offer that we cannot take, and OSError when out of ports. The
        session then stays as it was.
        """
        self._last = time.monotonic()
        if "application/sdp" in parts:
            self._accept(sdp.parse_offer(parts["application/sdp"]))
        elif not self._call:
            raise ProtocolError("the first INVITE must hold an SDP offer")
        for document in (parts[kind] for kind in CONTENT_TYPES if kind in parts):
            try:
                self._metadata.update(document)
            except ProtocolError as error:  # the audio is still worth screening
                log.warning("call %s: %s", self._call_id, error)
        metadata = self._settings.metadata(self._metadata.of_call())
        # Two legs at least, since the callee's stream is often added on answer.
        n_legs = max(len(self._ports), 2)
        self._call = call = self._call or self._engine.open_legs(self._call_id, metadata, n_legs)
        speakers = {}
        for channel, (line, port) in enumerate(self._ports.items()):
            media = self._offer[line]
            port.stream = port.stream or RtpStream(call.legs[channel], {}, self._settings.jitter)
            # Packets in the codec from before the offer may still be on their way.
            port.stream.payloads = {**port.stream.payloads, **media.payloads}
            if not media.refusal:
                port.use_key(media.crypto)
            speakers[channel] = self._metadata.of_stream(media.label)
        call.metadata, call.speakers = metadata, speakers

    def answer(self, host: str) -> bytes:
        ports = [
            self._ports[line].udp.address.port if line in self._ports and not media.refusal else 0
            for line, media in enumerate(self._offer)
        ]
        if (lines := sdp.answer_lines(self._offer, ports, self._key)) != self._answered:
            self._answered, self._version = lines, self._version + 1
        return sdp.answer(lines, host, self._id, self._version)

    def tend(self, now: float) -> bool:
        """Release audio that is due, and say whether the session is still alive."""
        for port in self._ports.values():
            assert port.stream
            port.stream.release(now)
            self._last = max(self._last, port.last)
        sending = any(media.sending and not media.refusal for media in self._offer)
        return now < self._last + self._settings.idle_timeout * (1 if sending else _HOLD_PATIENCE)

    def end(self, reason: str) -> None:
        for port in self._ports.values():
            port.udp.close()
            if port.stream:
                port.stream.end(reason, time.monotonic())
        if self._call:
            self._call.end(reason)

    def _accept(self, offer: list[sdp.Media]) -> None:
        if len(offer) < len(self._offer):
            raise ProtocolError("a new offer must keep every m= line")
        usable = [line for line, media in enumerate(offer) if not media.refusal]
        refusals = [media.refusal for media in offer if media.is_offered]
        if not usable and (refusals or not self._call):
            raise ProtocolError(refusals[0] if refusals else "it offers no audio")
        room = (len(self._call.legs) if self._call else MOST_STREAMS) - len(self._ports)
        wanted, opened = [line for line in usable if line not in self._ports], {}
        try:
            for line in wanted[:room]:
                opened[line] = self._new_port()
        except OSError:
            for port in opened.values():
                port.udp.close()
            raise
        if causes := [*filter(None, refusals), *(["too many streams"] * len(wanted[room:]))]:
            log.warning("call %s: a stream is not screened: %s", self._call_id, causes[0])
        self._offer, self._ports = offer, self._ports | opened
