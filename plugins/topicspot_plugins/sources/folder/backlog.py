"""Decides which recording to screen next, and from where. All of it may wait for a disk."""

import hashlib
import logging
import os
import time
import uuid
from collections import deque
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

from topicspot.arrays import Floats
from topicspot.audio import RATE
from topicspot.audio.files import read_blocks
from topicspot.errors import AudioError
from topicspot_plugins.sources.folder import voicemail
from topicspot_plugins.sources.folder.ledger import Entry, Ledger
from topicspot_plugins.sources.folder.watcher import Stamp, Watcher, stamp_of
from topicspot_plugins.sources.ticking import Complaints

log = logging.getLogger(__name__)
_POLL_SECONDS, _RETRY_SECONDS = 0.5, 2.0
_ENVELOPE_PATIENCE = 30.0  # seconds for which an incomplete .txt is waited for
_HEADER, _SAMPLE = 256, 1 << 16  # bytes
_REFRESH_SECONDS = 86400.0


@dataclass
class Job:
    path: Path
    call_id: str
    metadata: dict[str, str]
    keys: list[str]  # any of them identifies this recording as it is now
    place: str  # and this key finds it when it has grown
    size: int
    done: float  # seconds that were screened before
    blocks: Generator[Floats]
    first: Floats


class Backlog:
    def __init__(self, root: Path, settle: float, ledger: Ledger) -> None:
        self._root, self._watcher, self._ledger = root, Watcher(root, settle), ledger
        self._waiting: deque[tuple[Path, Stamp]] = deque()
        self._taken: set[str] = set()  # keys of the jobs in hand, and of those yet to be recorded
        self._unrecorded: deque[tuple[Job, Entry]] = deque()
        self._complain = Complaints()
        self._next_poll, self._next_refresh = 0.0, time.monotonic() + _REFRESH_SECONDS

    def finish(self, job: Job, seconds: float, whole: bool) -> None:
        """Any thread may call this; `record` writes it down."""
        self._unrecorded.append((job, Entry(seconds, whole, job.size)))

    def record(self) -> None:
        while self._unrecorded:
            job, entry = self._unrecorded[0]
            self._ledger.record([*job.keys, job.place], entry)
            self._taken -= {*job.keys, job.place}
            self._unrecorded.popleft()
            if not entry.whole:
                self._watcher.look_again(job.path, _RETRY_SECONDS)

    def take(self, most: int) -> list[Job]:
        """Messages that have just come go before an old backlog."""
        self.record()
        if (now := time.monotonic()) >= self._next_poll:
            if now >= self._next_refresh:  # so that the ledger sees which files are still there
                self._next_refresh = now + _REFRESH_SECONDS
                self._ledger.prune()
                self._watcher.forget()
            self._waiting.extendleft(reversed(self._watcher.poll()))
            self._next_poll = now + max(_POLL_SECONDS, 10 * (time.monotonic() - now))
            for error in self._watcher.problems:
                self._complain("cannot read %s: %s", error.filename, error.strerror)
        jobs: list[Job] = []
        while self._waiting and len(jobs) < most:
            path, stamp = self._waiting[0]
            try:
                jobs += filter(None, [self._job(path, stamp)])
            except FileNotFoundError:  # deleted, or renumbered and so found again
                pass
            except OSError as error:
                self._complain("cannot read %s: %s", path, error.strerror)
                self._watcher.look_again(path, _RETRY_SECONDS)
            self._waiting.popleft()
        return jobs

    def _job(self, path: Path, stamp: Stamp) -> Job | None:
        name, (inode, size, changed) = str(path.relative_to(self._root)), stamp
        identity, metadata = voicemail.describe(path) or (None, {})
        if identity == "" and time.time() - changed / 1e9 < _ENVELOPE_PATIENCE:
            self._watcher.look_again(path, 0)
            return None
        # A move or a new number keeps the first key, and a restored copy keeps the second.
        keys = [
            f"file {inode} {size} {changed} {metadata.get('mailbox')} {identity}",
            f"message {identity}" if identity else _content_key(path, name, size),
        ]
        place = f"place {identity or name}"
        if self._taken & {*keys, place}:
            self._watcher.look_again(path, _RETRY_SECONDS)
            return None
        entries = list(filter(None, map(self._ledger.find, keys)))
        if whole := next((entry for entry in entries if entry.whole), None):
            if len(entries) < len(keys):
                self._ledger.record(keys, whole)
            return None
        if not identity and (earlier := self._ledger.find(place)) and earlier.size < size:
            # If it begins with what was screened here, it has grown, and only the rest is new.
            entries += filter(None, [self._ledger.find(_content_key(path, name, earlier.size))])
        done = max((entry.seconds for entry in entries), default=0.0)
        try:
            blocks, first = _from(path, done)
        except AudioError as error:
            if stamp_of(path) == stamp:
                log.warning("skipped %s: %s", path, error)
                self._ledger.record(keys[:1], Entry(0, True, size))
                return None
            first = None
        if stamp_of(path) != stamp:  # another message has taken its number, or it has grown
            self._watcher.look_again(path, 0)
            return None
        if first is None:
            self._ledger.record(keys, Entry(done, True, size))
            return None
        self._taken |= {*keys, place}
        call_id = str(uuid.uuid5(uuid.NAMESPACE_URL, ascii(identity or (name, inode, size))))
        metadata["path"] = str(path)
        return Job(path, call_id, metadata, keys, place, size, done, blocks, first)


def _from(path: Path, seconds: float) -> tuple[Generator[Floats], Floats | None]:
    """Open a recording, and return its first block after so many seconds, if it goes on."""
    blocks, n_left = read_blocks(path), round(seconds * RATE)
    for block in blocks:
        if len(block) > n_left:
            return blocks, block[n_left:]
        n_left -= len(block)
    return blocks, None


def _content_key(path: Path, name: str, size: int) -> str:
    """Stand for the first `size` bytes, but for the header, which a recorder rewrites."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for start in (_HEADER, max(size // 2, _HEADER), max(size - _SAMPLE, _HEADER)):
            digest.update(os.pread(file.fileno(), max(min(_SAMPLE, size - start), 0), start))
    return f"content {name} {size} {digest.hexdigest()}"
