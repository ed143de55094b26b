"""The WebSocket source's settings, and who may connect."""

import base64
import hmac
from contextlib import suppress

import pydantic
from aiohttp import web
from pydantic import Field
from yarl import URL

from topicspot.audio.codecs import MAX_CHANNELS, MAX_RATE, MIN_RATE
from topicspot.runtime.settings import Address, Duration, HostPort, Listener, Secret, Section, Tls
from topicspot.runtime.tokens import is_secret, token_of


class TwilioAccount(Section):
    auth_token: Secret
    url: str  # as Twilio is given it; a proxy may have rewritten what we see

    @pydantic.field_validator("url")
    @classmethod
    def _public(cls, url: str) -> str:
        if not url.startswith("wss://") or "?" in url:
            raise ValueError("write it as in the TwiML, like wss://example.com/twilio")
        return url

    def has_signed(self, signature: str) -> bool:
        """Twilio's own check also tries the URL with and without its default port."""
        parsed = URL(self.url)
        urls = {self.url}
        if parsed.port == 443:
            urls |= {f"wss://{parsed.host}{port}{parsed.raw_path}" for port in ("", ":443")}
        digests = (
            hmac.digest(self.auth_token.encode(), (url + slash).encode(), method)
            for url in urls
            for slash in ("", "/")
            for method in ("sha1", "sha256")
        )
        return any(is_secret(signature, base64.b64encode(digest).decode()) for digest in digests)


class WebSocketSettings(Listener):
    name: str = "websocket"
    listen: Address = HostPort("127.0.0.1", 9093)
    tls: Tls | None = None
    token: Secret | None = None
    twilio: TwilioAccount | None = None
    rate: int = Field(8000, ge=MIN_RATE, le=MAX_RATE)  # of /pcm, unless the peer says
    channels: int = Field(1, ge=1, le=MAX_CHANNELS)
    handshake_timeout: Duration = Field(5.0, gt=0)
    idle_timeout: Duration = Field(60.0, gt=0)

    def has_secret(self) -> bool:
        return bool(self.token or self.twilio)

    def vouches_for(self, request: web.Request) -> bool:
        if not self.has_secret():
            return not _from_another_site(request)
        signature = request.headers.get("X-Twilio-Signature", "")
        if self.twilio and request.path == "/twilio" and self.twilio.has_signed(signature):
            return True
        return is_secret(request.query.get("token") or token_of(request), self.token)


def _from_another_site(request: web.Request) -> bool:
    """Any web page may open a WebSocket to loopback, but its browser says where it is from."""
    if "Origin" not in request.headers:
        return False
    with suppress(ValueError):
        origin = request.headers["Origin"]
        return URL(origin if "//" in origin else f"//{origin}").host != request.url.host
    return True
