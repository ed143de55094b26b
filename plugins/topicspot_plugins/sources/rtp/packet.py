"""RTP packets (RFC 3550), and what their payload types mean."""

import re
import struct
from typing import NamedTuple, Self

from topicspot.audio import RATE
from topicspot.audio.codecs import Decoder, decoder_for
from topicspot.errors import ProtocolError

_HEADER = struct.Struct(">BBHII")
_CODECS = {"pcmu": "ulaw", "pcma": "alaw"}  # SDP's names


class Packet(NamedTuple):
    kind: int  # the payload type
    sequence: int
    timestamp: int
    ssrc: int
    payload: bytes


def is_rtp(data: bytes) -> bool:
    """RTCP and keep-alives may come to the same port."""
    return len(data) >= 12 and data[0] >> 6 == 2 and not 192 <= data[1] <= 223


def parse(data: bytes) -> Packet | None:
    """Return None for anything but well-formed RTP."""
    if not is_rtp(data):
        return None
    first, second, sequence, timestamp, ssrc = _HEADER.unpack_from(data)
    start, end = 12 + 4 * (first & 0x0F), len(data)
    if first & 0x10:
        start += 4 + 4 * int.from_bytes(data[start + 2 : start + 4], "big")
    if first & 0x20:
        end -= data[-1] or len(data)  # the count includes itself
    return (
        Packet(second & 0x7F, sequence, timestamp, ssrc, data[start:end]) if start <= end else None
    )


class Payload(NamedTuple):
    codec: str
    clock: int = RATE  # timestamp units in a second
    channels: int = 1

    @classmethod
    def parse(cls, text: object) -> Self:
        """Read SDP's `NAME/CLOCK/CHANNELS`, of which the numbers may be left out."""
        match = re.fullmatch(r"([\w-]+)(?:/(\d{1,6})(?:/(\d{1,2}))?)?", str(text).strip().lower())
        if not match:
            raise ValueError(f"{text!r:.40} is not a codec; write it like opus, PCMA or L16/16000")
        codec = _CODECS.get(match[1], match[1])
        if codec == "opus":
            return cls(codec, 48000)
        if codec != "l16" and not codec.startswith("slin"):
            payload = cls(codec)  # G.722's clock is 8 kHz too
        else:  # Asterisk's slin is big-endian in RTP
            clock = match[2] or _try(cls(codec, 0)).rate
            payload = cls("l16", int(clock), int(match[3] or 1))
        _try(payload)
        return payload

    def decoder(self) -> Decoder:
        return decoder_for(self.codec, self.clock or None, self.channels)


def _try(payload: Payload) -> Decoder:
    try:
        return payload.decoder()
    except ProtocolError as error:
        raise ValueError(str(error)) from None


STATIC = {0: Payload("ulaw"), 3: Payload("gsm"), 8: Payload("alaw"), 9: Payload("g722")}
NO_AUDIO = frozenset({13, 19, 101})  # comfort noise and keypad digits
