"""`topicspot listen` and `topicspot keys`."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from topicspot.alerts import DEFAULT_ENDPOINT, DEFAULT_REPLAY
from topicspot.cli.inputs import AsJson
from topicspot.cli.terminal import clock, describe_alert, describe_scores, say, say_json
from topicspot.errors import TopicspotError

if TYPE_CHECKING:
    from topicspot.client import Event


def describe(event: Event, caller: str) -> str:
    data, kind = event.data, event.type.removeprefix("topicspot.")
    if kind == "alert.raised":
        what = f"ALERT    {describe_alert(data)}"
    elif kind == "alert.cleared":
        what = f"cleared  {data['topic']} at {clock(data['offset_seconds'])}"
    elif kind == "call.ended":
        what = f"ended    after {clock(data['seconds'])}; {describe_scores(data['scores'])}"
    else:
        what = f"{kind.removeprefix('call.')} {data.get('reason', '')}".strip()
    return f"{event.sequence:>4}  {caller}  {what}"


def listen(
    endpoints: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ENDPOINT]...", help="Each daemon's publish.bind."),
    ] = None,
    replay: Annotated[
        list[str] | None,
        typer.Option(metavar="ENDPOINT", help="Its publish.replay, to fill gaps; once for each."),
    ] = None,
    after: Annotated[
        int | None, typer.Option(metavar="SEQUENCE", min=0, help="Begin after this event.")
    ] = None,
    place: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep the place here, and go on from it.")
    ] = None,
    server_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The daemon's .key, for CURVE.")
    ] = None,
    key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Our .key_secret, for CURVE.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Subscribe to one daemon or several, and print one event a line."""
    from topicspot.client import Client, follow

    endpoints = endpoints or [DEFAULT_ENDPOINT]
    if replay and len(replay) != len(endpoints):
        raise TopicspotError("give --replay once for each endpoint, in the same order")
    if after and len(endpoints) > 1:
        raise TopicspotError("each daemon has its own sequence; use --after 0, or --place")
    replays: Sequence[str | None] = replay or [
        DEFAULT_REPLAY if each == DEFAULT_ENDPOINT else None for each in endpoints
    ]
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        clients = []
        for endpoint, source in zip(endpoints, replays, strict=True):
            own = place
            if place and len(endpoints) > 1:
                own = place.with_name(f"{place.name}.{quote(endpoint.partition('://')[2], '')}")
            client = Client(
                endpoint, source, after=after, place=own, server_key=server_key, key=key
            )
            clients.append(stack.enter_context(client))
        for event in follow(clients):
            if as_json:
                say_json(event.envelope)
            else:
                say(describe(event, event.data["call_id"]))


def keys(
    name: Annotated[Path, typer.Argument(help="Writes NAME.key and NAME.key_secret.")],
) -> None:
    """Make a CURVE key pair, for the daemon or for a subscriber."""
    from topicspot.alerts.keys import make_keys

    public, secret = make_keys(name)
    say(f"Wrote {public}, which the other side needs, and {secret}, which stays here.")
