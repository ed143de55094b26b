"""Takes bare RTP on one port. Each sender is a call, which ends when its packets stop."""

import time
import uuid
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar

from pydantic import Field, PlainValidator

from topicspot.runtime.engine import Engine
from topicspot.runtime.settings import Address, Duration, HostPort, Listener, Section, cannot_listen
from topicspot_plugins.sources.rtp.packet import NO_AUDIO, STATIC, Packet, Payload, parse
from topicspot_plugins.sources.rtp.stream import RtpStream
from topicspot_plugins.sources.ticking import Complaints, every_tick
from topicspot_plugins.sources.udp import Datagram, UdpPort

# Without SDP, the other types mean what they do in Asterisk; 111 is Opus in WebRTC.
_PAYLOADS = STATIC | {10: Payload("l16"), 11: Payload("l16"), 118: Payload("l16", 16000)}
_PAYLOADS |= dict.fromkeys((107, 111), Payload("opus", 48000))
_ROOM = 1 << 25
_MOST_SENDERS = 20_000
_TRIAL_PACKETS, _TRIAL_SECONDS = 12, 0.5


class RtpSettings(Listener):
    name: str = "rtp"
    listen: Address = HostPort("127.0.0.1", 40000)
    idle_timeout: Duration = Field(10.0, gt=0)
    jitter: Duration = Field(0.15, le=1)
    payloads: dict[
        Annotated[int, Field(ge=0, le=127)], Annotated[Payload, PlainValidator(Payload.parse)]
    ] = Field(default_factory=dict)


@dataclass(eq=False)
class _Flow:
    """The packets of one address and SSRC. They are on trial until they have a stream."""

    began: float
    rival: _Flow | None  # the address's flow before this one
    rival_count: int
    last: float = 0.0
    count: int = 0
    waiting: list[Packet] = field(default_factory=list)
    stream: RtpStream | None = None


class RtpSource:
    Settings: ClassVar[type[Section]] = RtpSettings

    def __init__(self, settings: RtpSettings) -> None:
        self._settings, self._payloads = settings, _PAYLOADS | settings.payloads
        self._flows: dict[tuple[Any, int], _Flow] = {}
        self._latest: dict[Any, _Flow] = {}  # by address
        self._complain = Complaints()

    async def start(self, engine: Engine) -> str:
        self._engine = engine
        try:
            self._port = UdpPort(self._settings.listen, self._receive, _ROOM)
        except OSError as error:
            raise cannot_listen("rtp", self._settings.listen, error) from None
        self._chores = every_tick(engine, self._tend, 0.1)
        return f"RTP on {self._port.address}"

    async def stop(self) -> None:
        self._chores.cancel()
        self._port.close()
        for flow in self._flows.values():
            if flow.stream:
                flow.stream.end("shutdown", time.monotonic())

    def _receive(self, datagrams: list[Datagram]) -> None:
        now, flows, touched = time.monotonic(), self._flows, set()
        for data, address in datagrams:
            if not (packet := parse(data)):
                continue
            flow = flows.get((address, packet.ssrc)) or self._meet(address, packet, now)
            if flow:
                flow.last = now
                flow.count += 1
                if flow.stream:
                    flow.stream.put(packet, now)
                    touched.add(flow.stream)
                    if packet.kind not in self._payloads:
                        self._check_kind(address, packet)
                elif len(flow.waiting) < _TRIAL_PACKETS:
                    flow.waiting.append(packet)
                    if len(flow.waiting) == (_TRIAL_PACKETS if flow.rival else 2):
                        touched.add(self._settle(address, flow, now))
        for stream in touched:
            stream.release(now)

    def _check_kind(self, address: Any, packet: Packet) -> None:
        if packet.kind not in NO_AUDIO and len(packet.payload) > 4:  # a keypad event has four bytes
            problem = "%s sends RTP of type %d, which is not screened; name its codec in payloads"
            self._complain(problem, HostPort(*address[:2]), packet.kind)

    def _meet(self, address: Any, packet: Packet, now: float) -> _Flow | None:
        if not self._settings.admits(address[0]):
            self._complain("ignored RTP from %s: that address is not under allow", address[0])
        elif len(self._flows) >= _MOST_SENDERS:
            self._complain("ignored RTP from %s: there are too many senders", address[0])
        elif packet.kind not in self._payloads:
            self._check_kind(address, packet)
        else:
            rival = self._latest.get(address)
            self._flows[address, packet.ssrc] = _Flow(now, rival, rival.count if rival else 0)
        return self._flows.get((address, packet.ssrc))

    def _settle(self, address: Any, flow: _Flow, now: float) -> RtpStream:
        """A new SSRC goes on with its address's call, unless that one's packets go on too."""
        rival, flow.rival = flow.rival or self._latest.get(address), None
        if rival and rival.stream and rival.count - flow.rival_count < len(flow.waiting) / 2:
            stream, rival.stream = rival.stream, None
        else:
            sender = str(HostPort(*address[:2]))
            metadata = self._settings.metadata({"sender": sender})
            leg = self._engine.open_call(str(uuid.uuid4()), metadata, name=sender)
            stream = RtpStream(leg, self._payloads, self._settings.jitter)
        for packet in flow.waiting:
            stream.put(packet, now)
        flow.stream, flow.waiting, self._latest[address] = stream, [], flow
        return stream

    def _tend(self, now: float) -> None:
        for key, flow in list(self._flows.items()):
            if flow.stream and now < flow.last + self._settings.idle_timeout:
                flow.stream.release(now)
            elif not flow.stream and now < flow.began + _TRIAL_SECONDS:
                continue
            elif not flow.stream and len(flow.waiting) > 1:
                self._settle(key[0], flow, now)
            else:
                if flow.stream:
                    flow.stream.end("timeout", now)
                flow.stream = None
                del self._flows[key]
                if self._latest.get(key[0]) is flow:
                    del self._latest[key[0]]
