"""Measures how many live calls this machine can screen."""

import itertools
import socket
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import numpy as np

from topicspot.arrays import Floats
from topicspot.audio import RATE
from topicspot.audio.audiosocket import AUDIO, CALL_ID, Audio, Parser, message, pcm_of
from topicspot.runtime.engine import TICK, Engine
from topicspot.runtime.load import FULL
from topicspot.runtime.pipeline import Pipeline
from topicspot.runtime.spread import on_cores

TALK_SHARE = 0.4  # of the time, for one side of a conversation
_N_CALLS, _WARM_UP_TICKS = 200, 6
_TURN = 4 * RATE  # samples that a side says at a time
_PACKET = RATE // 50


@dataclass(frozen=True)
class Capacity:
    times_real_time: float  # of one core
    stage_shares: dict[str, float]

    @property
    def calls(self) -> int:
        """How many the daemon would admit."""
        return int(FULL * self.times_real_time)


def in_turns(speech: Floats) -> Floats:
    """Break speech up with a quiet line, so that it fills `TALK_SHARE` of the time."""
    turns = speech[: len(speech) // _TURN * _TURN].reshape(-1, _TURN)
    size = len(turns), round(_TURN / TALK_SHARE) - _TURN
    return np.hstack([turns, np.random.default_rng(0).normal(0, 3e-4, size)]).ravel()


def _as_ticks(samples: Floats) -> list[bytes]:
    """Return the AudioSocket messages that arrive in each tick."""
    size = round(TICK * RATE)
    ticks = samples[: len(samples) // size * size].reshape(-1, size // _PACKET, _PACKET)
    return [b"".join(message(AUDIO, pcm_of(packet)) for packet in tick) for tick in ticks]


def _measure(pipeline: Pipeline, ticks: list[bytes], seconds: float, _: object) -> list[Capacity]:
    """Run the daemon's own work, from reading the sockets on, as fast as this core can."""
    engine, calls = Engine(pipeline, _N_CALLS), []
    with ExitStack() as stack:
        for number in range(_N_CALLS):
            ours, theirs = map(stack.enter_context, socket.socketpair())
            theirs.send(message(CALL_ID, bytes(16)))
            calls.append((ours, theirs, Parser(), engine.open_call(str(number), {})))
        load, end = engine.load, float("inf")
        for tick in itertools.count():
            if tick == _WARM_UP_TICKS:
                load.stage_seconds.clear()
                load.audio_seconds, end = 0, time.perf_counter() + seconds
            for number, (_, theirs, *_) in enumerate(calls):
                theirs.send(ticks[(tick + 7 * number) % len(ticks)])
            began = time.perf_counter()
            for ours, _, parser, leg in calls:
                for event in parser.feed(ours.recv(1 << 16)):
                    if isinstance(event, Audio):
                        leg.feed(event.samples())
            before = sum(load.stage_seconds.values())
            engine.tick()
            now, in_stages = time.perf_counter(), sum(load.stage_seconds.values()) - before
            load.stage_seconds["sources"] += now - began - in_stages
            if now > end and tick >= 3 * _WARM_UP_TICKS:
                break
    spent = sum(load.stage_seconds.values())
    shares = {name: each / spent for name, each in load.stage_seconds.items()}
    return [Capacity(load.audio_seconds / spent, shares)]


def measure(pipeline: Pipeline, speech: Floats, n_cores: int, seconds: float) -> Sequence[Capacity]:
    """Keep so many cores busy at once, and return what each one managed."""
    work = partial(_measure, pipeline, _as_ticks(speech), seconds)
    return list(on_cores(work, [[]] * n_cores, n_cores)) if n_cores > 1 else work([])
