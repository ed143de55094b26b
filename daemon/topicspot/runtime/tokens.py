"""Secrets in HTTP requests."""

import base64
import hmac
from contextlib import suppress

from aiohttp import web


def token_of(request: web.Request) -> str:
    """Programs send a bearer token; a browser or a PBX sends it as a password."""
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return value
    with suppress(ValueError):
        return base64.b64decode(value).partition(b":")[2].decode()
    return ""


def is_secret(given: str, secret: str | None) -> bool:
    return bool(secret and hmac.compare_digest(given.encode(errors="replace"), secret.encode()))
