"""What Twilio, Asterisk and senders of plain PCM put in WebSocket messages. No I/O."""

import binascii
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from pydantic_core import from_json

from topicspot.errors import ProtocolError
from topicspot.runtime.notes import LONGEST_TEXT, brief

MOST_EARLY_BYTES = 1 << 20
_PARTIES = ["caller", "callee"]
_VARIABLE_PREFIX = "TOPICSPOT_"
_LEAST_GAP, _LONGEST_GAP = 0.1, 3600.0  # seconds


@dataclass(frozen=True)
class Start:
    call_id: str
    codec: str
    rate: int | None = None
    channels: int = 1  # interleaved
    n_tracks: int = 1  # which come in messages of their own
    metadata: Mapping[str, str] = field(default_factory=dict)
    parties: list[str] = field(default_factory=list)  # by channel
    token: str = ""


class Media(NamedTuple):
    data: bytes
    track: int = 0
    gap: float = 0.0  # seconds of silence before it


@dataclass(frozen=True)
class Stop:
    pass


Event = Start | Media | Stop


class Dialect(Protocol):
    def feed(self, message: str | bytes) -> list[Event]:
        """Give one Start, before any Media. Raises ProtocolError."""


def _object(text: str | bytes) -> dict[str, Any] | None:
    try:
        value = from_json(text)
    except ValueError, TypeError:
        return None
    return value if isinstance(value, dict) else None


def _mapping(value: object) -> dict[str, Any]:
    return dict(value) if isinstance(value, dict) else {}


def _number(name: str, value: object) -> int:
    if not (text := str(value)).isdecimal() or len(text) > 9:
        raise ProtocolError(f"{name} must be a whole number, not {value!r:.40}")
    return int(text)


def _call_id(*candidates: object) -> str:
    return str(next(filter(None, candidates), None) or uuid.uuid4())[:LONGEST_TEXT]


class Twilio:
    def __init__(self) -> None:
        self._tracks: dict[str, int] = {}
        self._reached: list[float] = []  # seconds, on each track

    def feed(self, message: str | bytes) -> list[Event]:
        if (body := _object(message)) is None:
            raise ProtocolError("a message is not a JSON object; is it Twilio?")
        event = body.get("event")
        if event == "media":
            return self._media(body.get("media"))
        if event == "start":
            return [self._start(_mapping(body.get("start")))]
        return [Stop()] if event == "stop" else []

    def _start(self, start: dict[str, Any]) -> Start:
        if self._tracks:
            raise ProtocolError("it sent a second start")
        form, parameters = (
            _mapping(start.get("mediaFormat")),
            _mapping(start.get("customParameters")),
        )
        if form.get("encoding", "audio/x-mulaw") != "audio/x-mulaw":
            raise ProtocolError(f"the encoding is {form['encoding']!r:.40}, not audio/x-mulaw")
        tracks = [name for name in ("inbound", "outbound") if name in str(start.get("tracks"))]
        self._tracks = {name: place for place, name in enumerate(tracks or ["inbound"])}
        self._reached = [0.0] * len(self._tracks)
        token, inbound = str(parameters.pop("token", "")), parameters.pop("party", "caller")
        sides = _PARTIES[::-1] if inbound == "callee" else [str(inbound)[:LONGEST_TEXT], "callee"]
        return Start(
            _call_id(start.get("callSid"), start.get("streamSid")),
            "ulaw",
            n_tracks=len(self._tracks),
            metadata=brief({"stream_sid": start.get("streamSid"), **parameters}),
            parties=[sides[name == "outbound"] for name in self._tracks],
            token=token,
        )

    def _media(self, media: Any) -> list[Event]:
        if not self._tracks:
            raise ProtocolError("it sent media before start")
        try:
            track = self._tracks[media.get("track", "inbound")]
            data = binascii.a2b_base64(media["payload"], strict_mode=True)
            gap = int(media.get("timestamp", 0)) / 1000 - self._reached[track]
        except AttributeError, KeyError, TypeError, ValueError, OverflowError:
            raise ProtocolError("a media message lacks a known track, a time or base64") from None
        gap = gap if _LEAST_GAP < gap < _LONGEST_GAP else 0.0
        self._reached[track] += gap + len(data) / 8000
        return [Media(data, track, gap)]


class Asterisk:
    def __init__(self, query: Mapping[str, str]) -> None:
        self._query = dict(query)
        self._early: list[Event] | None = []  # audio can come before MEDIA_START
        self._n_early = 0

    def feed(self, message: str | bytes) -> list[Event]:
        if isinstance(message, bytes):
            if self._early is None:
                return [Media(message)]
            self._early.append(Media(message))
            self._n_early += len(message) + 100
            if self._n_early > MOST_EARLY_BYTES:
                raise ProtocolError("it sends audio, but no MEDIA_START; is it Asterisk?")
            return []
        if (facts := _object(message)) is None:
            event, *pairs = message.split() or [""]
            facts = {"event": event} | dict(pair.partition(":")[::2] for pair in pairs)
        if facts.get("event") != "MEDIA_START" or self._early is None:
            return []
        given = self._query | {
            name.removeprefix(_VARIABLE_PREFIX).lower(): value
            for name, value in _mapping(facts.get("channel_variables")).items()
            if name.startswith(_VARIABLE_PREFIX)
        }
        names = (facts.get(key) for key in ("channel_id", "connection_id", "channel"))
        call_id = _call_id(given.pop("call_id", None), *names)
        metadata = brief({"channel": facts.get("channel"), **given})
        early, self._early = self._early, None
        return [Start(call_id, str(facts.get("format")), metadata=metadata), *early]


class Pcm:
    """A first message in JSON can describe the call, as jambonz's does. Other text is ignored."""

    def __init__(self, query: Mapping[str, str], rate: int, channels: int) -> None:
        self._query, self._started = dict(query), False
        self._rate, self._channels = rate, channels

    def feed(self, message: str | bytes) -> list[Event]:
        events: list[Event] = [Media(message)] if isinstance(message, bytes) else []
        if not self._started and (facts := {} if events else _object(message)) is not None:
            self._started = True
            return [self._start(facts), *events]
        return events

    def _start(self, facts: dict[str, Any]) -> Start:
        given = self._query
        rate = _number("rate", facts.get("sampleRate", given.pop("rate", self._rate)))
        channels = _number("channels", given.pop("channels", self._channels))
        if "mixType" in facts:
            channels = 2 if facts["mixType"] == "stereo" else 1
        names = (facts.get(key) for key in ("call_id", "callSid", "uuid"))
        call_id = _call_id(given.pop("call_id", None), *names)
        people = {
            role: facts.get(role, facts.get(key))
            for role, key in [("caller", "from"), ("callee", "to")]
        }
        metadata = brief(people | _mapping(facts.get("metadata")) | given)
        return Start(
            call_id, "slin", rate, channels, 1, metadata, _PARTIES if channels == 2 else []
        )
