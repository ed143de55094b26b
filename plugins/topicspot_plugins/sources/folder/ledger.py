"""Remembers which recordings have been screened. It holds only hashes of their names."""

import hashlib
import os
import sqlite3
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from topicspot.errors import TopicspotError

VERSION = 1
_DAY = 86400
_KEPT_DAYS = 90  # after a file was last seen; a share that is away for a while is not heard again
_SCHEMA = f"""
BEGIN;
CREATE TABLE screened (
    key BLOB PRIMARY KEY,
    seconds REAL NOT NULL,
    whole INTEGER NOT NULL,
    size INTEGER NOT NULL,
    day INTEGER NOT NULL
) WITHOUT ROWID;
PRAGMA user_version = {VERSION};
COMMIT;
"""


class Entry(NamedTuple):
    seconds: float
    whole: bool
    size: int  # of the file, then


def _hashed(key: str) -> bytes:
    return hashlib.blake2b(os.fsencode(key), digest_size=16).digest()


class Ledger:
    """For one thread at a time. Its methods raise sqlite3.Error."""

    def __init__(self, path: Path) -> None:
        try:
            path.touch(0o600)
            self._db = db = sqlite3.connect(path, check_same_thread=False)
            version = db.execute("PRAGMA user_version").fetchone()[0]
            if version > VERSION:
                raise TopicspotError(f"{path} was written by a later topicspot; upgrade this one")
            pragmas = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            db.executescript(pragmas + (_SCHEMA if version == 0 else ""))
        except (OSError, sqlite3.Error) as error:
            raise TopicspotError(f"state_dir: cannot use {path}: {error}") from None
        self.close = db.close

    def find(self, key: str) -> Entry | None:
        query = "SELECT seconds, whole, size, day FROM screened WHERE key = ?"
        if not (row := self._db.execute(query, [_hashed(key)]).fetchone()):
            return None
        entry = Entry(row[0], bool(row[1]), row[2])
        if row[3] + 7 < time.time() // _DAY:
            self.record([key], entry)
        return entry

    def record(self, keys: Sequence[str], entry: Entry) -> None:
        rows = [(_hashed(key), *entry, time.time() // _DAY) for key in keys]
        with self._db as db:
            db.executemany("INSERT OR REPLACE INTO screened VALUES (?, ?, ?, ?, ?)", rows)

    def prune(self) -> None:
        with self._db as db:
            db.execute("DELETE FROM screened WHERE day < ?", [time.time() // _DAY - _KEPT_DAYS])
