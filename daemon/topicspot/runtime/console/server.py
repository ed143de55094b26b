"""Serves the console, /metrics, /healthz and the dialplan's calls, on a thread of their own."""

import asyncio
import threading
from contextlib import suppress
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from topicspot.runtime.config import Http
from topicspot.runtime.console.control import control_routes
from topicspot.runtime.console.metrics import registry_of
from topicspot.runtime.console.view import view
from topicspot.runtime.settings import HostPort, cannot_listen
from topicspot.runtime.status import Status
from topicspot.runtime.tokens import is_secret, token_of

_FILES = {"/": "index.html", "/console.js": "console.js", "/console.css": "console.css"}
_MOST_BYTES = 1 << 16
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _names_loopback(request: web.Request) -> bool:
    """A web page can point its own host name at 127.0.0.1, but cannot choose this header."""
    with suppress(ValueError):
        return HostPort(request.url.host or "", 0).is_loopback
    return False


def _application(settings: Http, status: Status) -> web.Application:
    registry = registry_of(status)

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path.startswith("/calls/"):
            if not settings.control_token:
                raise web.HTTPForbidden(text="Set http.control_token to use this.\n")
            if not is_secret(token_of(request), settings.control_token):
                raise web.HTTPUnauthorized(text="Send http.control_token.\n")
        elif not settings.token:
            if not _names_loopback(request):
                raise web.HTTPForbidden(text="Use 127.0.0.1 or localhost, or set http.token.\n")
        elif request.path != "/healthz":
            if not is_secret(token_of(request), settings.token):
                raise web.HTTPUnauthorized(headers={"WWW-Authenticate": 'Basic realm="topicspot"'})
        response = await handler(request)
        response.headers.update(_HEADERS)
        return response

    async def file(request: web.Request) -> web.FileResponse:
        return web.FileResponse(Path(__file__).with_name(_FILES[request.path]))

    async def state(request: web.Request) -> web.Response:
        return web.json_response(view(status, request.query.get("search", "")))

    async def metrics(request: web.Request) -> web.Response:
        body = generate_latest(registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def health(request: web.Request) -> web.Response:
        problems = status.problems()
        return web.Response(
            text="\n".join(problems or ["ok"]) + "\n", status=503 if problems else 200
        )

    routes: dict[str, Handler] = {"/state": state, "/metrics": metrics, "/healthz": health}
    application = web.Application(middlewares=[guard], client_max_size=_MOST_BYTES)
    application.add_routes(control_routes(status.engine.notes))
    application.add_routes(
        web.get(*route) for route in (routes | dict.fromkeys(_FILES, file)).items()
    )
    return application


class Console:
    def __init__(self, settings: Http, status: Status) -> None:
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="console", daemon=True).start()
        self._runner = web.AppRunner(
            _application(settings, status), access_log=None, shutdown_timeout=1
        )
        try:
            asyncio.run_coroutine_threadsafe(self._start(settings.listen), self._loop).result()
        except OSError as error:
            raise cannot_listen("http", settings.listen, error) from None
        self.url = f"http://{HostPort(*self._runner.addresses[0][:2])}/"

    async def _start(self, address: HostPort) -> None:
        await self._runner.setup()
        await web.TCPSite(self._runner, *address).start()

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
