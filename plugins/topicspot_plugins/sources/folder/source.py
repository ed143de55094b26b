"""Screens each recording that appears in a folder, as a call. The files are only read."""

import asyncio
import logging
import os
import sqlite3
from typing import ClassVar

from pydantic import Field, field_validator

from topicspot.arrays import Floats
from topicspot.audio import RATE
from topicspot.errors import AudioError
from topicspot.runtime.call import QUEUE_SECONDS
from topicspot.runtime.engine import Engine
from topicspot.runtime.settings import Duration, Origin, RelativePath, Section
from topicspot_plugins.sources.folder.backlog import Backlog, Job
from topicspot_plugins.sources.folder.ledger import Ledger
from topicspot_plugins.sources.ticking import Complaints

log = logging.getLogger(__name__)
_JOBS_A_WORKER = 32
_LAST_READS = 4  # at shutdown: enough for a message, while a long recording is resumed later


class FolderSettings(Origin):
    name: str = "folder"
    path: RelativePath
    settle: Duration = Field(8.0, gt=0)

    @field_validator("path")
    @classmethod
    def _is_folder(cls, path: RelativePath) -> RelativePath:
        if not os.path.isdir(path):
            raise ValueError(f"{path} is not a folder")
        return path


def _read(job: Job) -> tuple[list[Floats], str | None]:
    """Return enough to fill a queue and, at the end of the file, the reason for the call's end."""
    blocks: list[Floats] = []
    try:
        for block in job.blocks:
            blocks.append(block)
            if sum(map(len, blocks)) >= QUEUE_SECONDS * RATE:
                return blocks, None
    except AudioError as error:
        log.warning("%s is screened only in part: %s", job.path, error)
        return blocks, "error"
    return blocks, "hangup"


class FolderSource:
    Settings: ClassVar[type[Section]] = FolderSettings

    def __init__(self, settings: FolderSettings) -> None:
        self._settings, self._complain = settings, Complaints()
        self._screening: set[asyncio.Task[None]] = set()
        self._stopping = False

    async def start(self, engine: Engine) -> str:
        self._engine, self._ledger = engine, Ledger(engine.state_dir / "folders.db")
        self._backlog = Backlog(self._settings.path.absolute(), self._settings.settle, self._ledger)
        self._loop = asyncio.create_task(self._take_jobs())
        return f"folder on {self._settings.path}"

    async def stop(self) -> None:
        self._stopping = True
        await self._loop
        await asyncio.gather(*self._screening)
        await self._next_jobs(0)
        self._ledger.close()

    async def _next_jobs(self, most: int) -> list[Job]:
        try:
            return await asyncio.to_thread(self._backlog.take, most)
        except sqlite3.Error as error:
            self._complain("the folder waits, as its ledger cannot be used: %s", error)
        except Exception:
            log.exception("the folder source has failed")
            await asyncio.sleep(10)
        return []

    async def _take_jobs(self) -> None:
        engine = self._engine
        while not self._stopping:
            most = _JOBS_A_WORKER * engine.load.n_workers - len(self._screening)
            for job in await self._next_jobs(most if engine.has_room_to_spare else 0):
                self._screening.add(task := asyncio.create_task(self._screen(job)))
                task.add_done_callback(self._screening.discard)
            await engine.next_tick()

    async def _screen(self, job: Job) -> None:
        engine, (blocks, reason) = self._engine, await asyncio.to_thread(_read, job)
        while not engine.has_room_to_spare:
            if self._stopping:
                return self._backlog.finish(job, job.done, False)
            await engine.next_tick()
        leg = engine.open_call(
            job.call_id, self._settings.metadata(job.metadata), job.first.shape[1]
        )
        leg.skip(job.done)
        leg.feed(job.first)
        reads_left = _LAST_READS
        while not leg.call.over:
            for block in blocks:
                leg.feed(block)
            reads_left -= self._stopping
            if reason or not reads_left:
                leg.end(reason or "shutdown")
                break
            blocks, reason = await asyncio.to_thread(_read, job)
            while leg.full:
                await engine.next_tick()
        while not leg.call.over:
            await engine.next_tick()
        job.blocks.close()
        screened = leg.call.screened
        self._backlog.finish(
            job, leg.call.n_taken / RATE if screened else job.done, screened and bool(reason)
        )
