"""Joins the sources, the engine and the publisher on one event loop."""

import asyncio
import gc
import logging
import resource
import selectors
import signal
import time
from contextlib import AsyncExitStack, ExitStack, closing, suppress
from pathlib import Path

from topicspot.alerts.events import Event
from topicspot.alerts.store import Store
from topicspot.errors import TopicspotError
from topicspot.runtime.cores import n_workers
from topicspot.runtime.courier import Courier
from topicspot.runtime.engine import TICK, Engine
from topicspot.runtime.publisher import Publisher
from topicspot.runtime.setup import Setup, warm_up
from topicspot.runtime.status import Status
from topicspot.runtime.systemd import notify

log = logging.getLogger(__name__)
_NOTICE_SECONDS = 3.0  # for a load balancer to see that we are draining


class _NappingSelector(selectors.DefaultSelector):
    """Sleeps through idle time, rather than waking for each 20 ms packet of each call.

    The kernel gathers the packets meanwhile, and one read a tick collects them.
    """

    _last_look = 0.0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout == 0 and time.monotonic() < self._last_look + TICK:
            return []  # the loop is still dealing with what the last look found
        time.sleep(TICK if timeout is None else min(timeout, TICK))
        self._last_look = time.monotonic()
        return super().select(0)


class _Daemon:
    def __init__(self, setup: Setup, stack: ExitStack) -> None:
        self._setup, config = setup, setup.config
        self._engine = Engine(
            setup.pipeline,
            config.max_calls,
            setup.reviewer,
            n_workers(config.workers),
            config.state_dir,
        )
        stack.callback(self._engine.close)
        self._drain_seconds = config.drain
        store = stack.enter_context(closing(Store(config.state_dir, config.retention)))
        self._publisher = stack.enter_context(closing(Publisher(config.publish, setup.keys, store)))
        self._publisher.publish(store.interrupted_calls())
        couriers = [stack.enter_context(closing(Courier(sink, store))) for sink in setup.sinks]
        self._status = Status(self._engine, store, couriers)
        for what, endpoint in self._publisher.endpoints.items():
            log.info("%s on %s", what, endpoint)
        if config.http:
            from topicspot.runtime.console.server import Console

            log.info(
                "console on %s",
                stack.enter_context(closing(Console(config.http, self._status))).url,
            )

    async def serve(self, reload: asyncio.Event) -> None:
        stop, loop, engine = asyncio.Event(), asyncio.get_running_loop(), self._engine
        for number, event in (signal.SIGTERM, stop), (signal.SIGINT, stop), (signal.SIGHUP, reload):
            loop.add_signal_handler(number, event.set)
        async with AsyncExitStack() as sources:
            for source in self._setup.sources:
                log.info("%s", await source.start(engine))
                sources.push_async_callback(source.stop)
            running = sources.pop_all()
        async with asyncio.TaskGroup() as tasks:
            chores = [tasks.create_task(self._keep_ticking())]
            chores.append(tasks.create_task(self._reload_when(reload)))
            log.info("ready")
            notify("READY=1")
            await stop.wait()
            notify("STOPPING=1")
            stop.clear()
            await self._drain(stop)
            log.info("stopping; finishing %d calls", len(engine))
            await running.aclose()
            engine.end_all("shutdown")
            await engine.next_tick()
            while len(engine):
                await engine.next_tick()
            for chore in chores:
                chore.cancel()

    async def _drain(self, impatient: asyncio.Event) -> None:
        """Fail the health check, so that new calls go elsewhere, and let the open ones end."""
        self._engine.draining, began = True, time.monotonic()
        if limit := self._drain_seconds:
            log.info("draining %d calls, for up to %g s", len(self._engine), limit)
        while (waited := time.monotonic() - began) < limit and not impatient.is_set():
            if waited > _NOTICE_SECONDS and not len(self._engine):
                break
            await self._engine.next_tick()

    async def _keep_ticking(self) -> None:
        engine, load = self._engine, self._engine.load
        while True:
            due, heard = time.monotonic() + TICK, load.audio_seconds
            self._publish(engine.tick())
            while engine.busy and not engine.hurried and (rest := due - time.monotonic()) > 0:
                self._publish(engine.collect(rest))
            notify("WATCHDOG=1")
            rest, began = 0 if engine.hurried else due - time.monotonic(), time.thread_time()
            await asyncio.sleep(max(rest, 0.001))  # never 0, so that the sockets are read first
            await asyncio.sleep(0)  # for what the sources have put off until they had read all
            load.note_own("sources", time.thread_time() - began, load.audio_seconds > heard)

    def _publish(self, events: list[Event]) -> None:
        began = time.perf_counter()
        self._publisher.publish(events)
        self._status.note(events)
        self._engine.load.note_own("publish", time.perf_counter() - began, False)

    async def _reload_when(self, asked: asyncio.Event) -> None:
        while await asked.wait():
            asked.clear()
            notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
            try:
                config, pipeline = await asyncio.to_thread(
                    self._setup.reload, self._engine.pipeline
                )
            except Exception as error:  # whatever is wrong with the new files, the calls go on
                cause = "; ".join(str(error).splitlines())
                unexpected = not isinstance(error, TopicspotError)
                log.error(
                    "reload refused, and the old settings stay: %s", cause, exc_info=unexpected
                )
                self._status.reloads["refused"] += 1
            else:
                self._engine.pipeline, self._engine.max_calls = pipeline, config.max_calls
                self._status.store.retention, self._drain_seconds = config.retention, config.drain
                log.info("reloaded")
                self._status.reloads["done"] += 1
            notify("READY=1")


def run_daemon(path: Path) -> None:
    """Serve until SIGTERM or SIGINT; then finish the open calls and publish them."""
    reload = asyncio.Event()
    signal.signal(signal.SIGHUP, lambda *_: reload.set())  # it would kill us while starting
    with suppress(ValueError, OSError):  # each call takes a file descriptor
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    setup = Setup(path)
    warm_up(setup.pipeline)
    gc.freeze()
    loop = asyncio.SelectorEventLoop(_NappingSelector())
    with ExitStack() as stack, asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.run(_Daemon(setup, stack).serve(reload))
