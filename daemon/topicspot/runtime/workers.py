"""Where a screener runs: in the daemon's own process, or in a fork of it.

A fork shares the loaded models with the daemon, and is ready at once. What passes between them is
pickled, over a socket pair that nobody else holds.
"""

import gc
import io
import logging
import os
import pickle
import signal
import socket
import struct
from collections.abc import Sequence
from multiprocessing.connection import Connection, wait
from typing import NoReturn, Protocol

from topicspot.runtime.opinion import Reviewer
from topicspot.runtime.pipeline import Pipeline
from topicspot.runtime.screener import Order, Report, Screener

log = logging.getLogger(__name__)
_STUCK_SECONDS = 5  # in the middle of a message
_BUFFER = 1 << 22


class Worker(Protocol):
    def send(self, order: Order, pipeline: Pipeline) -> None:
        """Begin a step. Raises OSError if the worker has died."""

    def receive(self) -> Report:
        """Return the step's report. Raises OSError or EOFError if the worker has died."""

    def close(self) -> None: ...


class OwnProcess:
    def __init__(self, reviewer: Reviewer | None) -> None:
        self._screener, self._report = Screener(reviewer), Report()

    def send(self, order: Order, pipeline: Pipeline) -> None:
        self._report = self._screener.step(order, pipeline)

    def receive(self) -> Report:
        return self._report

    def close(self) -> None:
        pass


def _shared(pipeline: Pipeline) -> list[object]:
    """Parts that both sides hold. Calls keep their scores as long as the model is the same one."""
    return [pipeline.model, pipeline.model.recognizer]


def _pack(new: Pipeline, old: Pipeline) -> bytes:
    places = {id(part): place for place, part in enumerate(_shared(old))}

    class Packer(pickle.Pickler):
        def persistent_id(self, part: object) -> int | None:
            return places.get(id(part))

    Packer(packed := io.BytesIO()).dump(new)
    return packed.getvalue()


def _unpack(packed: bytes, old: Pipeline) -> Pipeline:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, place: int) -> object:
            return _shared(old)[place]

    new: Pipeline = Unpacker(io.BytesIO(packed)).load()
    return new


def _serve(link: Connection, pipeline: Pipeline, reviewer: Reviewer | None) -> NoReturn:
    """Work until the daemon closes the link or dies. Signals are for the daemon alone."""
    try:
        gc.freeze()
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        for name in os.listdir("/proc/self/fd"):  # above all, the sockets of calls
            if int(name) not in (1, 2, link.fileno()):
                os.closerange(int(name), int(name) + 1)
        screener = Screener(reviewer)
        while True:
            order, packed = link.recv()
            pipeline = _unpack(packed, pipeline) if packed else pipeline
            link.send(screener.step(order, pipeline))
    except EOFError, ConnectionError:
        pass
    except BaseException:
        log.exception("a worker has failed")
    finally:
        os._exit(0)


class Fork:
    def __init__(self, pipeline: Pipeline, reviewer: Reviewer | None) -> None:
        self._pipeline = pipeline
        ours, theirs = socket.socketpair()
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER)
        for option in (socket.SO_SNDTIMEO, socket.SO_RCVTIMEO):
            ours.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", _STUCK_SECONDS, 0))
        with theirs:
            self.link, self._pid = Connection(ours.detach()), os.fork()
            if not self._pid:
                _serve(Connection(theirs.detach()), pipeline, reviewer)

    def send(self, order: Order, pipeline: Pipeline) -> None:
        packed = b"" if pipeline is self._pipeline else _pack(pipeline, self._pipeline)
        self._pipeline = pipeline
        self.link.send((order, packed))

    def receive(self) -> Report:
        report: Report = self.link.recv()
        return report

    def close(self) -> None:
        self.link.close()
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)


def with_news(workers: Sequence[Worker], timeout: float) -> list[Worker]:
    """Wait for forks to report or die, and return those that have."""
    forks = [worker for worker in workers if isinstance(worker, Fork)]
    readable = wait([fork.link for fork in forks], timeout)
    return [fork for fork in forks if fork.link in readable]
