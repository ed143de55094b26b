"""SIP requests (RFC 3261), and responses to them. No I/O."""

import email
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from topicspot.errors import ProtocolError

MOST_BYTES = 1 << 16
_COMPACT = {"c": "content-type", "f": "from", "i": "call-id", "k": "supported", "t": "to"}
_COMPACT |= {"l": "content-length", "m": "contact", "v": "via", "x": "session-expires"}
_ECHOED = ("Via", "Record-Route", "From", "To", "Call-ID", "CSeq")
_BLANK_LINE = re.compile(rb"\r?\n\r?\n")
_REASONS = {
    200: "OK",
    400: "Bad Request",
    405: "Method Not Allowed",
    420: "Bad Extension",
    481: "Call/Transaction Does Not Exist",
    488: "Not Acceptable Here",
    500: "Server Internal Error",
    503: "Service Unavailable",
}


@dataclass(frozen=True)
class Message:
    method: str  # empty in a response
    headers: dict[str, list[str]]  # by full name in lower case
    body: bytes

    def __getitem__(self, name: str) -> str:
        return self.headers.get(name, [""])[0]

    def tokens(self, name: str) -> set[str]:
        return set(" ".join(self.headers.get(name, ())).lower().replace(",", " ").split())

    def tag(self, name: str) -> str:
        match = re.search(r";\s*tag\s*=\s*([^;\s]+)", self[name].rpartition(">")[2], re.IGNORECASE)
        return match[1] if match else ""

    @property
    def number(self) -> int:
        return int(self["cseq"].split()[0])

    def parts(self) -> dict[str, bytes]:
        """Return the body, or each part of it, by content type."""
        head = f"Content-Type: {self['content-type']}\r\n\r\n".encode()
        try:
            found = email.message_from_bytes(head + self.body).walk()
            bodies = {part.get_content_type(): part.get_payload(decode=True) for part in found}
        except RecursionError, ValueError, LookupError:
            raise ProtocolError("its multipart body cannot be read") from None
        return {kind: body for kind, body in bodies.items() if isinstance(body, bytes)}


def _parse_head(head: bytes) -> tuple[Message, int | None]:
    first, *lines = re.split(r"\r?\n", re.sub(r"\r?\n[ \t]+", " ", head.decode(errors="replace")))
    if not (start := re.fullmatch(r"([A-Za-z]+) \S+ SIP/2\.0|SIP/2\.0 \d{3}.*", first)):
        raise ProtocolError("it is not SIP")
    headers: dict[str, list[str]] = {}
    for line in lines:
        name, _, value = line.replace("\r", " ").partition(":")
        name = name.strip().lower()
        headers.setdefault(_COMPACT.get(name, name), []).append(value.strip())
    message = Message(start[1] or "", headers, b"")
    if missing := [name for name in ("via", "from", "to", "call-id") if not message[name]]:
        raise ProtocolError(f"it has no {missing[0]} header")
    if not re.fullmatch(r"[0-9]{1,10}\s+\S+", message["cseq"]):
        raise ProtocolError("it has no CSeq header, or a wrong one")
    if not re.fullmatch(r"[0-9]{0,9}", length := message["content-length"]):
        raise ProtocolError("its Content-Length is not a number")
    return message, int(length) if length else None


def parse_datagram(data: bytes) -> Message | None:
    """Return None for a keep-alive. Raises ProtocolError."""
    if not (data := data.lstrip(b"\r\n\0 ")):
        return None
    head, body = [*_BLANK_LINE.split(data, 1), b""][:2]
    message, length = _parse_head(head)
    if length is not None and length > len(body):
        raise ProtocolError("its body is cut short")
    return Message(message.method, message.headers, body[:length])


class StreamParser:
    """Finds the messages in a TCP stream. It holds one unfinished message at most."""

    def __init__(self) -> None:
        self._rest = bytearray()
        self._searched = 0  # bytes that are known not to end the head
        self._head: tuple[Message, int] | None = None

    def feed(self, data: bytes) -> Iterator[Message]:
        """Raises ProtocolError, once the messages before the fault have been yielded."""
        rest = self._rest
        rest += data
        while self._head or self._find_head():
            assert self._head
            message, length = self._head
            if len(rest) < length:
                return
            self._head, body = None, bytes(rest[:length])
            del rest[:length]
            yield Message(message.method, message.headers, body)

    def _find_head(self) -> bool:
        rest = self._rest
        if keep_alive := re.match(rb"[\r\n]+", rest):
            del rest[: keep_alive.end()]
        if not (blank := _BLANK_LINE.search(rest, self._searched, MOST_BYTES)):
            self._searched = max(len(rest) - 3, 0)
            if len(rest) >= MOST_BYTES:
                raise ProtocolError(f"its headers are over {MOST_BYTES} bytes")
            return False
        message, length = _parse_head(bytes(rest[: blank.start()]))
        if (length or 0) > MOST_BYTES:
            raise ProtocolError(f"its body is over {MOST_BYTES} bytes")
        del rest[: blank.end()]
        self._head, self._searched = (message, length or 0), 0
        return True


def response(
    request: Message, status: int, tag: str, headers: Sequence[str] = (), body: bytes = b""
) -> bytes:
    lines = [f"SIP/2.0 {status} {_REASONS[status]}"]
    for name in _ECHOED:
        suffix = f";tag={tag}" if name == "To" and not request.tag("to") else ""
        lines += [f"{name}: {value}{suffix}" for value in request.headers.get(name.lower(), ())]
    return "\r\n".join([*lines, *headers, f"Content-Length: {len(body)}", "", ""]).encode() + body


def received_from(request: Message, host: str, port: int) -> int:
    """Mark the top Via with where the request came from, and return the port to answer to."""
    top, comma, others = request["via"].partition(",")
    top, asked = re.subn(r";\s*rport(?=\s*(;|$))", f";rport={port}", top, count=1)
    sent_by = top.partition(";")[0].rstrip()
    request.headers["via"][0] = f"{top};received={host}{comma}{others}"
    named = re.search(r":([0-9]{1,5})$", sent_by)
    return port if asked else min(int(named[1]), 65535) if named else 5060
