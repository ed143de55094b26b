"""Lets a dialplan describe a call, pair two legs, and pause screening."""

from aiohttp import web

from topicspot.errors import ProtocolError
from topicspot.runtime.notes import Notes


async def _fields(request: web.Request) -> dict[str, str]:
    """Read the query, and a body that is a form or a JSON object."""
    try:
        is_json = request.content_type == "application/json"
        fields = {**request.query, **await (request.json() if is_json else request.post())}
    except ValueError, TypeError, LookupError, RecursionError:
        raise ProtocolError("send a form, or a JSON object") from None
    if not all(isinstance(value, str | int | float) for value in fields.values()):
        raise ProtocolError("every value must be text or a number")
    return {key: str(value) for key, value in fields.items()}


def control_routes(notes: Notes) -> list[web.RouteDef]:
    async def answer(request: web.Request) -> web.Response:
        name, action = request.match_info["name"], request.match_info.get("action")
        try:
            fields = await _fields(request)
            if action is None:
                note = notes.describe(name, fields)
            elif action != "pair":
                note = notes.pause(name, action == "pause")
            elif "with" in fields:
                note = notes.pair(name, fields["with"])
            else:
                raise ProtocolError("name the other leg, like with=ID")
        except ProtocolError as error:
            raise web.HTTPBadRequest(text=f"{error}\n") from None
        return web.Response(text="open" if note.is_open else "expected")

    paths = ("/calls/{name}", "/calls/{name}/{action:pair|pause|resume}")
    return [web.post(path, answer) for path in paths]
