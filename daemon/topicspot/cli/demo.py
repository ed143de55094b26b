"""`topicspot demo`."""

import itertools
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from topicspot.cli.inputs import AsJson
from topicspot.cli.listen import describe
from topicspot.cli.terminal import complain, say, say_json
from topicspot.errors import TopicspotError

if TYPE_CHECKING:
    from topicspot.client import Client

CALLS = Path(__file__).parent / "demo_calls"
_CONFIG = """
state_dir: state
sources: [{type: audiosocket, listen: "127.0.0.1:0"}]
publish: {bind: "tcp://127.0.0.1:0", replay: "tcp://127.0.0.1:0"}
http: {listen: "127.0.0.1:0"}
"""


def wait_until_ready(daemon: subprocess.Popen[str]) -> dict[str, str]:
    """Read a starting daemon's log, and return what it says is on which address."""
    lines: list[str] = []
    for line in daemon.stderr or ():
        if line.split()[1:] == ["ready"]:
            return {words[1]: words[3] for words in map(str.split, lines) if words[2:3] == ["on"]}
        lines.append(line)
    raise TopicspotError("the daemon did not start:\n" + "".join(lines))


@contextmanager
def _daemon() -> Iterator[dict[str, str]]:
    """Run a real daemon on free ports."""
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "demo.yaml")
        config.write_text(_CONFIG)
        command = [sys.executable, "-m", "topicspot", "run", "-c", str(config)]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as daemon:
            try:
                yield wait_until_ready(daemon)
            finally:
                daemon.terminate()
                daemon.communicate()


def _play_calls(address: str, client: Client, as_json: bool) -> None:
    import asyncio
    import threading
    import uuid

    from topicspot.runtime.caller import play
    from topicspot.runtime.settings import HostPort

    calls, to = (
        {uuid.uuid4(): path for path in sorted(CALLS.glob("*.opus"))},
        HostPort.parse(address),
    )

    async def play_all() -> None:
        with suppress(OSError):  # the daemon has gone, which the client will notice
            await asyncio.gather(*(play(path, key, to) for key, path in calls.items()))

    threading.Thread(target=asyncio.run, args=[play_all()], daemon=True).start()
    names = {str(key): path.stem for key, path in calls.items()}
    width = max(map(len, names.values()))
    while names:
        for event in client.poll():
            call_id = event.data["call_id"]
            if as_json:
                say_json(event.envelope)
            else:
                say(describe(event, names.get(call_id, call_id).ljust(width)))
            if event.type == "topicspot.call.ended":
                names.pop(call_id, None)
        if not client.connected:
            raise TopicspotError("the daemon has stopped")


def demo(
    once: Annotated[bool, typer.Option("--once", help="Stop after one round of calls.")] = False,
    as_json: AsJson = False,
) -> None:
    """Start a daemon, play calls into it, and show what a subscriber gets."""
    from topicspot.client import Client

    complain("Starting the daemon. The first time, it takes a while to compile.")
    with (
        suppress(KeyboardInterrupt),
        _daemon() as where,
        Client(where["publishing"], where["replay"], after=0, patience=30) as client,
    ):
        complain(f"The console is at {where['console']}")
        for _ in range(1) if once else itertools.count():
            complain(f"Playing calls to {where['AudioSocket']} in real time. Ctrl-C stops.")
            _play_calls(where["AudioSocket"], client, as_json)
