"""Puts one sender's packets back in order, and on the call's clock. No I/O."""

from topicspot_plugins.sources.rtp.packet import Packet

_MOST_HELD = 50  # packets behind a hole
_BEHIND, _AHEAD = 200, 3000  # a sequence number further off than this has started afresh
_LONGEST_GAP = 10.0  # seconds that timestamps alone can vouch for
_LONGEST_PACKET = 0.12
_TICK_SLACK = 0.5  # arrival times are known only to a tick or two


def _signed(difference: int, bits: int) -> int:
    return (difference + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


class JitterBuffer:
    """Waits up to `deadline` seconds for a missing packet. Late and repeated ones are dropped."""

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._held: dict[int, tuple[float, Packet]] = {}  # by unwrapped sequence number
        self._ready: list[Packet] = []
        self._next: int | None = None
        self._settled = False  # until then, an earlier packet than the first may still come
        self._stray: Packet | None = None

    def put(self, packet: Packet, now: float) -> None:
        if self._next is None:
            self._next = packet.sequence
        if self._settled and packet.sequence == self._next & 0xFFFF and not self._held:
            self._ready.append(packet)
            self._next += 1
        elif -_BEHIND < (ahead := _signed(packet.sequence - self._next, 16)) < _AHEAD:
            if ahead >= 0 or not self._settled:
                self._held.setdefault(self._next + ahead, (now, packet))
                self._advance(float("-inf"))  # the missing one may be next among those read
        elif self._stray and 0 < (step := (packet.sequence - self._stray.sequence) % 65536) < 10:
            self._advance(float("inf"))
            self._next, self._settled = packet.sequence - step, False
            self._held = {self._next: (now, self._stray), packet.sequence: (now, packet)}
            self._stray = None
        else:
            self._stray = packet

    def take(self, now: float) -> list[Packet]:
        """Return the packets whose turn has come; with an infinite `now`, all of them."""
        self._advance(now - self._deadline)
        ready, self._ready = self._ready, []
        return ready

    def _advance(self, overdue: float) -> None:
        held = self._held
        while held:
            if not (self._settled and self._next in held):
                if len(held) <= _MOST_HELD and next(iter(held.values()))[0] > overdue:
                    return
                self._next, self._settled = min(held), True
            assert self._next is not None
            self._ready.append(held.pop(self._next)[1])
            self._next += 1


class Timeline:
    """Says how much silence belongs before a packet, however wild its timestamp.

    The timestamps' gap and the gap in arrivals are the same pause, so only one of them counts.
    """

    def __init__(self, clock: int) -> None:
        self._clock = clock
        self._anchor: int | None = None  # a timestamp that was believed
        self._since = 0.0  # seconds of audio from there
        self._doubted = False

    def gap_before(self, timestamp: int, n_lost: int, waited: float) -> float:
        """`waited` is how long no audio has arrived."""
        paused = waited if waited > _TICK_SLACK else 0.0
        gap = paused
        if self._anchor is not None:
            stated = _signed(timestamp - self._anchor, 32) / self._clock - self._since
            explained = waited + _TICK_SLACK + min(n_lost, _AHEAD) * _LONGEST_PACKET
            if -_LONGEST_PACKET <= stated <= explained:
                gap = max(stated, 0)
            elif not self._doubted:  # one odd timestamp is passed over
                self._doubted, self._since = True, self._since + paused
                return paused
            elif 0 < stated <= _LONGEST_GAP:
                gap = stated
        self._anchor, self._since, self._doubted = timestamp, 0.0, False
        return gap

    def played(self, seconds: float) -> None:
        self._since += seconds
