"""From one sender's packets to audio on a leg. No I/O."""

import logging
from collections.abc import Mapping

from topicspot.audio import RATE
from topicspot.audio.codecs import Decoder
from topicspot.errors import ProtocolError
from topicspot.runtime.call import Leg
from topicspot_plugins.sources.rtp.jitter import JitterBuffer, Timeline
from topicspot_plugins.sources.rtp.packet import Packet, Payload

log = logging.getLogger(__name__)
MOST_QUEUED = 600  # seconds; UDP cannot make a sender wait
_LULL = 0.7  # seconds without audio, after which the last words are screened as they are


class RtpStream:
    """`put` packets as they come, and `release` them to the leg at least once a tick."""

    def __init__(self, leg: Leg, payloads: Mapping[int, Payload], deadline: float) -> None:
        self.leg, self.payloads, self._deadline = leg, payloads, deadline
        self.ssrc: int | None = None
        self._buffer = JitterBuffer(deadline)
        self._playing: tuple[Payload, Decoder, Timeline] | None = None
        self._last = Packet(-1, 0, 0, 0, b"")
        self._step = 0  # between the last two timestamps
        self._heard: float | None = None  # when audio was last released
        self._lulled = self._warned = False

    def put(self, packet: Packet, now: float) -> None:
        if packet.ssrc != self.ssrc:
            self._play(self._buffer.take(float("inf")), now)
            self.ssrc, self._buffer, self._playing = packet.ssrc, JitterBuffer(self._deadline), None
        self._buffer.put(packet, now)

    def release(self, now: float) -> None:
        if packets := self._buffer.take(now):
            self._play(packets, now)
        if self._heard and now > self._heard + _LULL and not self._lulled:
            self._lulled = True
            self.leg.lull()

    def end(self, reason: str, now: float) -> None:
        self._play(self._buffer.take(float("inf")), now)
        self.leg.end(reason)

    def _play(self, packets: list[Packet], now: float) -> None:
        """Decode runs of packets that follow each other evenly, a run at a time."""
        run: list[bytes] = []
        for packet in packets:
            if not (payload := self.payloads.get(packet.kind)) or not packet.payload:
                continue
            last, self._last = self._last, packet
            step = packet.timestamp - last.timestamp
            n_lost = (packet.sequence - last.sequence - 1) & 0xFFFF
            if not run or n_lost or step != self._step or packet.kind != last.kind:
                self._decode(run)
                run, self._step = [], step
                if not self._begin_run(payload, packet.timestamp, n_lost, now):
                    continue
            run.append(packet.payload)
        self._decode(run)

    def _begin_run(self, payload: Payload, timestamp: int, n_lost: int, now: float) -> bool:
        playing = self._playing
        if not playing or playing[0] != payload:
            same_clock = playing and playing[0].clock == payload.clock
            timeline = playing[2] if playing and same_clock else Timeline(payload.clock)
            try:
                self._playing = playing = payload, payload.decoder(), timeline
            except ProtocolError as error:
                self._warn(str(error))
                return False
        gap = playing[2].gap_before(timestamp, n_lost, now - (self._heard or now))
        self._heard, self._lulled = now, False
        if gap > 0.001 and self.leg.n_queued < MOST_QUEUED * RATE:
            self.leg.skip(gap)
        return True

    def _decode(self, run: list[bytes]) -> None:
        if not (run and self._playing):
            return
        payload, decoder, timeline = self._playing
        if payload.codec == "l16":  # a torn sample must not shift all that follow
            run = [data[: len(data) - len(data) % (2 * payload.channels)] for data in run]
        try:
            samples = decoder.decode(run)
        except ProtocolError as error:
            self._warn(str(error))
            return
        timeline.played(seconds := len(samples) / decoder.rate)
        if self.leg.n_queued >= MOST_QUEUED * RATE:
            self._warn(f"it is over {MOST_QUEUED} s ahead of the engine")
            self.leg.call.load.dropped_seconds += seconds
        else:
            mono = samples.mean(1, keepdims=True) if payload.channels > 1 else samples
            self.leg.feed(mono, decoder.rate)

    def _warn(self, cause: str) -> None:
        if not self._warned:
            self._warned = True
            log.warning("call %s is losing audio: %s", self.leg.call.call_id, cause)
