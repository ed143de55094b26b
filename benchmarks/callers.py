"""Callers for the benchmarks: each kind sends one 20 ms packet at a time to a real daemon."""

import base64
import io
import json
import socket
import struct
import uuid

import numpy as np
import soundfile

from topicspot.arrays import Floats
from topicspot.audio import RATE
from topicspot.audio.audiosocket import AUDIO, CALL_ID, message, pcm_of
from topicspot.runtime.settings import HostPort


def in_packets(data: bytes, size: int) -> list[bytes]:
    return [data[at : at + size] for at in range(0, len(data) - size + 1, size)]


def mu_law_packets(samples: Floats) -> list[bytes]:
    soundfile.write(raw := io.BytesIO(), np.clip(samples, -1, 1), RATE, "ULAW", format="RAW")
    return in_packets(raw.getvalue(), 160)


def rtp_packet(number: int, payload: bytes) -> bytes:
    return struct.pack(">BBHII", 0x80, 0, number & 0xFFFF, 160 * number, 1) + payload


class AudioSocket:
    source = "AudioSocket"

    @staticmethod
    def prepare(samples: Floats) -> list[bytes]:
        return [message(AUDIO, pcm) for pcm in in_packets(pcm_of(samples), 320)]

    def __init__(self, to: HostPort) -> None:
        self.link, self.name = socket.create_connection(to), str(call_id := uuid.uuid4())
        self.link.sendall(message(CALL_ID, call_id.bytes))

    def send(self, packet: bytes) -> None:
        self.link.sendall(packet)

    def close(self) -> None:
        self.link.close()


class Rtp(AudioSocket):
    source, prepare = "RTP", staticmethod(mu_law_packets)

    def __init__(self, to: HostPort) -> None:
        self.link, self._number = socket.socket(type=socket.SOCK_DGRAM), 0
        self.link.connect(to)
        self.name = str(HostPort(*self.link.getsockname()))

    def send(self, packet: bytes) -> None:
        self.link.send(rtp_packet(self._number, packet))
        self._number += 1


def _frame(body: dict) -> bytes:
    """Return a masked text frame of 126 bytes or more."""
    text = json.dumps(body).encode().ljust(126)
    return struct.pack(">BBH4s", 0x81, 0xFE, len(text), b"    ") + bytes(c ^ 32 for c in text)


class Twilio(AudioSocket):
    source = "WebSocket"

    @staticmethod
    def prepare(samples: Floats) -> list[bytes]:
        """The packets are shared between callers, so they all bear the same numbers."""
        media = {"track": "inbound", "chunk": "100", "timestamp": "0"}
        outer = {"event": "media", "sequenceNumber": "101", "streamSid": "MZ" + 32 * "0"}
        payloads = (base64.b64encode(packet).decode() for packet in mu_law_packets(samples))
        return [_frame(outer | {"media": media | {"payload": each}}) for each in payloads]

    def __init__(self, to: HostPort) -> None:
        self.link, self.name = socket.create_connection(to), f"CA{uuid.uuid4().hex}"
        head = "GET /twilio HTTP/1.1\nHost: localhost\nUpgrade: websocket\nConnection: Upgrade\n"
        head += f"Sec-WebSocket-Version: 13\nSec-WebSocket-Key: {'A' * 22}==\n\n"
        self.link.sendall(head.replace("\n", "\r\n").encode())
        start = {"callSid": self.name, "tracks": ["inbound"]}
        self._early: list[bytes] | None = [_frame({"event": "start", "start": start})]

    def send(self, packet: bytes) -> None:
        if self._early is not None:  # the handshake must not hold up the other callers
            self._early.append(packet)
            try:
                assert b" 101 " in self.link.recv(4096, socket.MSG_DONTWAIT)
            except BlockingIOError:
                return
            packet, self._early = b"".join(self._early), None
        self.link.sendall(packet)


CALLERS = {"audiosocket": AudioSocket, "rtp": Rtp, "twilio": Twilio}
