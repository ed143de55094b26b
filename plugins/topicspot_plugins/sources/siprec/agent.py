"""Answers SIP requests as a recording server. It sends no request of its own."""

import itertools
import logging
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass

from topicspot.errors import ProtocolError, cause_of
from topicspot.runtime.engine import Engine
from topicspot.runtime.settings import HostPort
from topicspot_plugins.sources.siprec.media import MediaPort
from topicspot_plugins.sources.siprec.message import Message, response
from topicspot_plugins.sources.siprec.metadata import CONTENT_TYPES
from topicspot_plugins.sources.siprec.session import Session
from topicspot_plugins.sources.siprec.settings import SiprecSettings
from topicspot_plugins.sources.ticking import Complaints

log = logging.getLogger(__name__)
_T1, _T2 = 0.5, 4.0  # RFC 3261's timers
_REMEMBERED_SECONDS, _MOST_REMEMBERED = 64 * _T1, 20_000
_EXTENSIONS = {"siprec", "timer"}
_ABILITIES = [
    "Allow: INVITE, ACK, BYE, CANCEL, OPTIONS, UPDATE",
    f"Accept: application/sdp, multipart/mixed, {', '.join(CONTENT_TYPES)}",
    f"Supported: {', '.join(sorted(_EXTENSIONS))}",
]


@dataclass(frozen=True)
class Peer:
    reply: Callable[[bytes], None]
    contact: HostPort  # our address, as the peer can reach it
    transport: str


@dataclass
class _Answer:
    peer: Peer
    data: bytes
    forgotten: float
    due: float
    interval: float = _T1


class Agent:
    def __init__(self, settings: SiprecSettings, engine: Engine, complain: Complaints) -> None:
        self._settings, self._engine, self._complain = settings, engine, complain
        self._ports = itertools.cycle(settings.rtp_ports)
        self._sessions: dict[tuple[str, str], Session] = {}
        self._answers: dict[tuple[str, str, int, str], _Answer] = {}
        self._unacknowledged: dict[tuple[str, str, int], _Answer] = {}

    def handle(self, request: Message, peer: Peer) -> None:
        key, now = (request["call-id"], request.tag("from"), request.number), time.monotonic()
        if request.method in ("ACK", ""):
            self._unacknowledged.pop(key, None)
            return
        if not (answer := self._answers.get((*key, request.method))):
            data = self._respond(request, peer)
            answer = _Answer(peer, data, now + _REMEMBERED_SECONDS, now + _T1)
            if request.method != "OPTIONS":  # whose answer is as good when made again
                self._answers[*key, request.method] = answer
            if request.method == "INVITE" and data.startswith(b"SIP/2.0 200"):
                self._unacknowledged[key] = answer
            if len(self._answers) > _MOST_REMEMBERED:
                del self._answers[next(iter(self._answers))]
        peer.reply(answer.data)

    def tend(self, now: float) -> None:
        for key, answer in list(self._unacknowledged.items()):
            if now > answer.forgotten or key[:2] not in self._sessions:
                del self._unacknowledged[key]
            elif now > answer.due:
                answer.peer.reply(answer.data)
                answer.interval = min(2 * answer.interval, _T2)
                answer.due = now + answer.interval
        for old, _ in list(
            itertools.takewhile(lambda x: x[1].forgotten < now, self._answers.items())
        ):
            del self._answers[old]
        for dialog, session in list(self._sessions.items()):
            if not session.tend(now):
                log.warning("ended call %s: no audio came in time, and no BYE", dialog[0])
                self._sessions.pop(dialog).end("timeout")

    def stop(self) -> None:
        while self._sessions:
            self._sessions.popitem()[1].end("shutdown")

    def _respond(self, request: Message, peer: Peer) -> bytes:
        dialog, method = (request["call-id"], request.tag("from")), request.method
        session = self._sessions.get(dialog)
        tag = session.tag if session else secrets.token_hex(8)
        if method == "CANCEL":  # too late: every INVITE is answered at once
            known = (*dialog, request.number, "INVITE") in self._answers
            return response(request, 200 if known else 481, tag)
        if method not in ("INVITE", "UPDATE", "BYE", "OPTIONS"):
            return response(request, 405, tag, _ABILITIES)
        if unknown := request.tokens("require") - _EXTENSIONS:
            self._complain("refused a SIP request that requires %s", ", ".join(unknown))
            return response(request, 420, tag, [f"Unsupported: {', '.join(sorted(unknown))}"])
        if method == "OPTIONS":
            return response(
                request, 503 if self._engine.draining and not session else 200, tag, _ABILITIES
            )
        if not session and (method != "INVITE" or request.tag("to")):
            return response(request, 481, tag)
        if session and request.number <= session.number:
            return response(request, 500, tag)
        if method == "BYE":
            self._sessions.pop(dialog).end("hangup")
            return response(request, 200, tag)
        session = session or Session(dialog[0], self._settings, self._engine, self._new_port)
        try:
            session.update(parts := request.parts())
        except ProtocolError as error:
            log.warning("refused the offer of call %.80s: %s", dialog[0], error)
            return response(request, 488, tag, [f'Warning: 399 topicspot "{error}"'])
        except OSError as error:
            log.error("refused call %.80s: no port in rtp_ports: %s", dialog[0], cause_of(error))
            return response(request, 503, tag)
        session.number, self._sessions[dialog] = request.number, session
        return self._accepted(
            request, peer, session, method == "INVITE" or "application/sdp" in parts
        )

    def _accepted(self, request: Message, peer: Peer, session: Session, with_sdp: bool) -> bytes:
        contact = f"Contact: <sip:topicspot@{peer.contact};transport={peer.transport}>;+sip.srs"
        headers = [contact, *_ABILITIES]
        expires = request["session-expires"].partition(";")[0].strip()
        if expires.isdecimal() and "timer" in request.tokens("supported") | request.tokens(
            "require"
        ):
            headers += [f"Session-Expires: {expires};refresher=uac", "Require: timer"]
        if not with_sdp:
            return response(request, 200, session.tag, headers)
        headers.append("Content-Type: application/sdp")
        return response(request, 200, session.tag, headers, session.answer(peer.contact.host))

    def _new_port(self) -> MediaPort:
        return MediaPort(self._settings, self._ports, self._complain)
