"""Reads an SDP offer, and writes a recorder's answer (RFC 3264, RFC 4568). No I/O."""

import base64
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from topicspot.audio.codecs import has_opus
from topicspot.errors import ProtocolError
from topicspot_plugins.sources.rtp.packet import STATIC, Payload

_MOST_LINES = 32  # of media
_STATIC = STATIC | {10: Payload("l16", 44100, 2), 11: Payload("l16", 44100)}
_DIRECTIONS = {"sendrecv", "sendonly", "recvonly", "inactive"}
# A key of 30 bytes, perhaps with a lifetime, but without a key index or session parameters.
_CRYPTO = re.compile(
    r"([0-9]{1,9}) (AES_CM_128_HMAC_SHA1_(?:80|32)) inline:([A-Za-z0-9+/]{40})(?:\|[0-9^]+)?"
)


@dataclass(frozen=True)
class Crypto:
    tag: str
    suite: str
    key: bytes


@dataclass(frozen=True)
class Media:
    """One `m=` line of an offer."""

    kind: str
    is_offered: bool  # it is audio, and not switched off
    protocol: str
    formats: list[str]
    label: str
    sending: bool
    payloads: dict[int, Payload]  # those that we can decode
    mappings: dict[int, str]  # the rtpmap of those, and of keypad events
    crypto: Crypto | None
    refusal: str  # why we cannot take it, if so


def _media(lines: list[str], direction: str) -> Media:
    words = lines[0].removeprefix("m=").split()
    if len(words) < 4:
        raise ProtocolError("an m= line of its SDP is incomplete")
    kind, port, protocol, *formats = words
    attributes = [line[2:].partition(":")[::2] for line in lines if line.startswith("a=")]
    direction = next((name for name, _ in attributes if name in _DIRECTIONS), direction)
    named = dict(value.partition(" ")[::2] for name, value in attributes if name == "rtpmap")
    payloads, mappings = {}, {}
    for number in (int(text) for text in formats[:64] if re.fullmatch("[0-9]{1,3}", text)):
        mapping = named.get(str(number), "")
        with suppress(ValueError, KeyError):
            payload = Payload.parse(mapping) if mapping else _STATIC[number]
            if payload.codec != "opus" or has_opus():
                payloads[number] = payload
        if mapping and (number in payloads or mapping.lower().startswith("telephone-event/")):
            mappings[number] = mapping
    keys = (_CRYPTO.fullmatch(value) for name, value in attributes if name == "crypto")
    key = next(filter(None, keys), None) if protocol.upper().startswith("RTP/SAVP") else None
    crypto = Crypto(key[1], key[2], base64.b64decode(key[3])) if key else None
    refusal = ""
    if not (is_offered := kind == "audio" and port != "0"):
        refusal = "it offers no audio"
    elif not crypto and protocol.upper() not in ("RTP/AVP", "RTP/AVPF"):
        refusal = (
            "encrypted media needs an SDES key for AES_CM_128_HMAC_SHA1_80 or _32, without MKI"
        )
    elif not payloads:
        refusal = "it offers none of PCMU, PCMA, G722, GSM, L16 and opus"
    label = next((value.strip() for name, value in attributes if name == "label"), "")
    sending = direction.startswith("send")
    return Media(
        kind, is_offered, protocol, formats, label, sending, payloads, mappings, crypto, refusal
    )


def parse_offer(body: bytes) -> list[Media]:
    """Raises ProtocolError."""
    sections: list[list[str]] = [[]]
    for line in map(str.strip, body.decode(errors="replace").splitlines()):
        if line.startswith("m="):
            sections.append([])
        sections[-1].append(line)
    if not 1 <= len(sections) - 1 <= _MOST_LINES:
        raise ProtocolError(f"its SDP must have 1 to {_MOST_LINES} m= lines")
    direction = next((line[2:] for line in sections[0] if line[2:] in _DIRECTIONS), "sendrecv")
    return [_media(lines, direction) for lines in sections[1:]]


def answer_lines(offer: Sequence[Media], ports: Sequence[int], key: bytes) -> list[str]:
    """A port of 0 declines a stream. We send nothing, but SDES wants a `key` of ours."""
    lines = []
    for media, port in zip(offer, ports, strict=True):
        if not port:
            lines.append(f"m={media.kind} 0 {media.protocol} {media.formats[0]}")
            continue
        formats = " ".join(map(str, dict.fromkeys([*media.payloads, *media.mappings])))
        lines.append(f"m=audio {port} {media.protocol} {formats}")
        lines += [f"a=rtpmap:{number} {name}" for number, name in media.mappings.items()]
        if crypto := media.crypto:
            lines.append(
                f"a=crypto:{crypto.tag} {crypto.suite} inline:{base64.b64encode(key).decode()}"
            )
        lines += [f"a=label:{media.label}"] if media.label else []
        lines.append("a=recvonly" if media.sending else "a=inactive")
    return lines


def answer(media_lines: Sequence[str], host: str, session: int, version: int) -> bytes:
    place = f"IN {'IP6' if ':' in host else 'IP4'} {host}"
    head = ["v=0", f"o=topicspot {session} {version} {place}", "s=-", f"c={place}", "t=0 0"]
    return "\r\n".join([*head, *media_lines, ""]).encode()
