"""Chores that a source does once a tick, such as timing out its peers."""

import asyncio
import logging
import time
from collections.abc import Callable

from topicspot.runtime.engine import Engine

log = logging.getLogger(__name__)
_QUIET_SECONDS = 10.0


def every_tick(
    engine: Engine, chore: Callable[[float], None], least: float = 0
) -> asyncio.Task[None]:
    """Call `chore` with the time, at most every `least` seconds, until the task is cancelled."""

    async def repeat() -> None:
        due = 0.0
        while True:
            await engine.next_tick()
            if (now := time.monotonic()) >= due:
                due = now + least
                try:
                    chore(now)
                except Exception:  # the source's other calls still need their chores
                    log.exception("a source has failed")

    return asyncio.create_task(repeat())


class Complaints:
    """Logs each kind of complaint now and then. A peer may give cause fifty times a second."""

    def __init__(self) -> None:
        self._quiet_until: dict[str, float] = {}

    def __call__(self, pattern: str, *arguments: object) -> None:
        if (now := time.monotonic()) >= self._quiet_until.get(pattern, 0):
            self._quiet_until[pattern] = now + _QUIET_SECONDS
            log.warning(pattern, *arguments)
