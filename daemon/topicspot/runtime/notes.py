"""What the dialplan has said about calls, before or while they last. Any thread may call."""

import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from topicspot.errors import ProtocolError

MOST_KEYS, LONGEST_TEXT = 32, 256  # in a call's metadata
MOST_EXPECTED = 20_000
_AUDIO_DELAY = 0.1  # seconds by which a request may overtake what was said before it
_KEPT_SECONDS = 3600  # a call may wait that long in a queue before its tap starts


def brief(metadata: Mapping[str, object]) -> dict[str, str]:
    """Return what a peer has sent as metadata, as text within the limits."""
    plain = [(k, v) for k, v in metadata.items() if isinstance(v, str | int | float) and v != ""]
    return {key[:LONGEST_TEXT]: str(value)[:LONGEST_TEXT] for key, value in plain[:MOST_KEYS]}


@dataclass(eq=False)
class Note:
    """Its mappings are replaced, never changed, so they can be read without the lock."""

    names: list[str]  # of its leg, or of the two of a pair; then any other name of the call
    n_legs: int = 1
    call_id: str = ""
    metadata: Mapping[str, str] = field(default_factory=dict)
    parties: Mapping[int, str] = field(default_factory=dict)  # by channel
    paused_until: float = 0.0  # on the monotonic clock
    is_open: bool = False

    def leg_of(self, name: str) -> int:
        return int(self.n_legs == 2 and self.names[1] == name.casefold())


class Notes:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._notes: dict[str, Note] = {}
        self._expected: dict[Note, float] = {}  # with when each is forgotten, the soonest first

    def describe(self, name: str, fields: Mapping[str, str]) -> Note:
        """Add metadata. `party` is who speaks on that leg, and `call_id` renames the call."""
        fields = dict(fields)
        party, call_id = fields.pop("party", ""), fields.pop("call_id", "")
        if "source" in fields:
            raise ProtocolError("source is set by the daemon; use another key")
        if any(len(text) > LONGEST_TEXT for text in (party, call_id, *fields, *fields.values())):
            raise ProtocolError(f"a key or value is over {LONGEST_TEXT} characters")
        with self._lock:
            note = self._find(name)
            if len(merged := {**note.metadata, **fields}) > MOST_KEYS:
                raise ProtocolError(f"a call can have at most {MOST_KEYS} keys")
            if note.is_open and call_id not in ("", note.call_id):
                raise ProtocolError("the call has begun; set call_id before its audio starts")
            note.metadata, note.call_id = merged, call_id or note.call_id
            if party:
                note.parties = {**note.parties, note.leg_of(name): party}
            return note

    def pause(self, name: str, paused: bool) -> Note:
        with self._lock:
            note = self._find(name)
            resumed = min(note.paused_until, time.monotonic() + _AUDIO_DELAY)
            note.paused_until = float("inf") if paused else resumed
            return note

    def pair(self, first: str, second: str) -> Note:
        with self._lock:
            note, other = self._find(first), self._find(second)
            if note is other and note.leg_of(second) and not note.leg_of(first):
                return note
            if note is other or note.n_legs > 1 or other.n_legs > 1:
                raise ProtocolError("a pair is two different legs that are in no other pair")
            if note.is_open or other.is_open:
                raise ProtocolError("a leg has begun; pair them before their audio starts")
            del self._expected[other]
            self._notes[other.names[0]] = note
            note.names, note.n_legs = note.names + other.names, 2
            note.call_id = note.call_id or first
            note.paused_until = max(note.paused_until, other.paused_until)
            note.metadata = {**other.metadata, **note.metadata}
            note.parties = {**note.parties, **({1: other.parties[0]} if other.parties else {})}
            return note

    def claim(self, name: str, call_id: str) -> Note:
        """Return the note of a call that is beginning, or of the pair that a leg is joining."""
        with self._lock:
            note = self._notes.get(name.casefold())
            if note is None or (note.is_open and note.n_legs == 1):
                note = Note([name.casefold()])
            self._expected.pop(note, None)
            # A peer can send half of a UTF-16 pair, which the store could not hold.
            note.is_open, note.call_id = (
                True,
                (note.call_id or call_id).encode(errors="replace").decode(),
            )
            if note.call_id.casefold() not in note.names:
                note.names = [*note.names, note.call_id.casefold()]
            self._notes.update(dict.fromkeys(note.names, note))
            return note

    def release(self, note: Note) -> None:
        with self._lock:
            self._forget(note)

    def _find(self, name: str) -> Note:
        now = time.monotonic()
        while self._expected and self._expected[oldest := next(iter(self._expected))] < now:
            self._forget(oldest)
        if not 0 < len(name) <= LONGEST_TEXT:
            raise ProtocolError(f"a call's id has 1 to {LONGEST_TEXT} characters")
        if (name := name.casefold()) not in self._notes:
            if len(self._expected) >= MOST_EXPECTED:
                self._forget(next(iter(self._expected)))
            self._notes[name] = Note([name])
            self._expected[self._notes[name]] = now + _KEPT_SECONDS
        return self._notes[name]

    def _forget(self, note: Note) -> None:
        self._expected.pop(note, None)
        for name in note.names:
            if self._notes.get(name) is note:
                del self._notes[name]
