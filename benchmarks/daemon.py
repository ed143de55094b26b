"""Loads a real daemon on loopback. It gets the last core, and the callers get the first.

python benchmarks/daemon.py live CALLS [--source KIND] [--turns] [--model FILE]
    so many calls in real time for 20 s; with --turns they speak 40% of the time
python benchmarks/daemon.py cores [--model FILE]
    how fast one worker on one core, and two on two, get through calls that are sent at full speed
python benchmarks/daemon.py soak
    10,000 short calls beside one that is 24 hours long
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import zmq
from callers import CALLERS, AudioSocket

from topicspot.arrays import Floats
from topicspot.audio.files import read_blocks
from topicspot.cli.demo import CALLS, wait_until_ready
from topicspot.evaluation.capacity import in_turns
from topicspot.runtime.settings import HostPort

ANY_PORT = "127.0.0.1:0"
CONFIG = {
    "sources": [
        {"type": "audiosocket", "listen": ANY_PORT},
        {"type": "rtp", "listen": ANY_PORT, "idle_timeout": 2},
        {"type": "websocket", "listen": ANY_PORT},
    ],
    "publish": {"bind": f"tcp://{ANY_PORT}"},
}
ALL_TALK = ("leaving", "small-talk", "stolen-card", "late-parcel")


def speech(*names: str) -> Floats:
    return np.concatenate([b[:, 0] for name in names for b in read_blocks(CALLS / f"{name}.opus")])


def packets(*names: str) -> list[bytes]:
    return AudioSocket.prepare(speech(*names))


class Daemon:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        where = wait_until_ready(process)
        threading.Thread(target=process.stderr.read, daemon=True).start()
        self._where, self.proc = where, Path(f"/proc/{process.pid}")
        self.events: dict[str, list[tuple[float, dict]]] = {}
        subscriber = zmq.Context.instance().socket(zmq.SUB)
        subscriber.subscribe(b"")
        subscriber.connect(where["publishing"])
        subscriber.recv_multipart()
        threading.Thread(target=self._collect, args=[subscriber], daemon=True).start()

    def _collect(self, subscriber: zmq.Socket) -> None:
        while event := json.loads(subscriber.recv_multipart()[1]):
            self.of(event["type"].removeprefix("topicspot.")).append(
                (time.monotonic(), event["data"])
            )

    def of(self, kind: str) -> list[tuple[float, dict]]:
        return self.events.setdefault(kind, [])

    def address(self, source: str = "AudioSocket") -> HostPort:
        return HostPort.parse(self._where[source])

    def wait_for_calls(self, count: int) -> None:
        deadline = time.monotonic() + 600
        while len(self.of("call.ended")) + len(self.of("call.unscreened")) < count:
            assert time.monotonic() < deadline
            time.sleep(0.02)

    def cpu_seconds(self) -> float:
        return sum(map(int, (self.proc / "stat").read_text().split()[13:15])) / os.sysconf(
            "SC_CLK_TCK"
        )

    def megabytes(self) -> float:
        return int((self.proc / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6

    def footprint(self) -> str:
        return f"{self.megabytes():.0f} MB, {len(os.listdir(self.proc / 'fd'))} descriptors"


@contextmanager
def started(model: Path | None, cores: set[int]) -> Iterator[Daemon]:
    with tempfile.TemporaryDirectory() as folder:
        settings = CONFIG | {"model": model and str(model.resolve())}
        (config := Path(folder, "daemon.yaml")).write_text(json.dumps(settings))
        command = ["taskset", "-c", ",".join(map(str, cores)), sys.executable, "-m", "topicspot"]
        with subprocess.Popen(
            [*command, "run", "-c", config], stderr=subprocess.PIPE, text=True
        ) as process:
            try:
                yield Daemon(process)
            finally:
                process.kill()


def live(
    daemon: Daemon, kind: type[AudioSocket], n_calls: int, turns: bool, seconds: int = 20
) -> None:
    samples = speech(*ALL_TALK)
    talk = kind.prepare(in_turns(samples) if turns else samples)
    idle, callers, starts = daemon.megabytes(), [], {}
    cpu, began, ramp = 0.0, time.monotonic(), 150  # the calls come in over three seconds
    for tick in range(50 * seconds + ramp):
        time.sleep(max(began + (tick + 1) / 50 - time.monotonic(), 0))
        while len(callers) < min((tick + 1) * n_calls // ramp, n_calls):
            callers.append(kind(daemon.address(kind.source)))
            starts[callers[-1].name] = began + tick / 50
        for number, caller in enumerate(callers):
            caller.send(talk[(tick + 37 * number) % len(talk)])
        if tick == ramp:
            cpu = daemon.cpu_seconds()
    share, each = (daemon.cpu_seconds() - cpu) / seconds, (daemon.megabytes() - idle) / n_calls
    ended = time.monotonic()
    for caller in callers:
        caller.close()
    daemon.wait_for_calls(n_calls)
    delays = [
        when - starts[data["metadata"].get("sender", data["call_id"])] - data["offset_seconds"]
        for when, data in daemon.of("alert.raised")
        if when < ended
    ]
    sent = sum(began + seconds + ramp / 50 - start for start in starts.values())
    screened = sum(data["seconds"] for _, data in daemon.of("call.ended"))
    print(
        f"{n_calls} calls, {len(daemon.of('call.unscreened'))} unscreened, "
        f"{screened / sent:.2%} of the audio screened: {share:.0%} of a core, "
        f"{idle:.0f} MB + {each:.2f} MB a call; 99% of alerts in {np.quantile(delays, 0.99):.2f} s"
    )


def throughput(daemon: Daemon, n_calls: int = 200) -> float:
    """Return how many times real time the daemon manages."""
    talk = b"".join(packets(*ALL_TALK))
    callers, began = [AudioSocket(daemon.address()) for _ in range(n_calls)], time.monotonic()
    for at in range(0, len(talk), 100_000):
        for caller in callers:
            caller.send(talk[at : at + 100_000])
    for caller in callers:
        caller.close()
    daemon.wait_for_calls(n_calls)
    return sum(data["seconds"] for _, data in daemon.of("call.ended")) / (time.monotonic() - began)


def soak(daemon: Daemon) -> None:
    talk, silence = b"".join(packets("small-talk")), AudioSocket.prepare(np.zeros(160))[0]
    minute = talk + silence * (3000 - len(talk) // len(silence))
    short = b"".join(packets("late-parcel")[:250])

    longest = AudioSocket(daemon.address())

    def long_call() -> None:
        with longest.link as link:
            for _ in range(24 * 60):
                link.sendall(minute)
            link.sendall(b"".join(packets("stolen-card")))

    print("at the start:", daemon.footprint())
    threading.Thread(target=long_call, daemon=True).start()
    for number in range(1, 10_001):
        with AudioSocket(daemon.address()).link as link:
            link.sendall(short)
        daemon.wait_for_calls(number - 100)
        if number % 2000 == 0:
            print(f"after {number} calls:", daemon.footprint(), flush=True)
    daemon.wait_for_calls(10_001)
    print("at the end:", daemon.footprint(), f"and {len(daemon.of('call.unscreened'))} unscreened")
    for _, data in daemon.of("alert.raised"):
        if data["call_id"] == longest.name:
            print(
                f"the long call raised {data['topic']} after {data['offset_seconds'] / 3600:.3f} h"
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=["live", "cores", "soak"])
    parser.add_argument("calls", nargs="?", type=int, default=400)
    parser.add_argument("--source", choices=CALLERS, default="audiosocket")
    parser.add_argument("--turns", action="store_true")
    parser.add_argument("--model", type=Path)
    arguments, cores = parser.parse_args(), sorted(os.sched_getaffinity(0))
    if arguments.what == "cores":
        for count in (1, 2):
            with started(arguments.model, set(cores[-count:])) as daemon:
                print(f"{count} of the cores: {throughput(daemon):.0f} times real time")
        return
    os.sched_setaffinity(0, cores[:1])
    with started(arguments.model, {cores[-1]}) as daemon:
        if arguments.what == "soak":
            soak(daemon)
        else:
            live(daemon, CALLERS[arguments.source], arguments.calls, arguments.turns)


if __name__ == "__main__":
    main()
