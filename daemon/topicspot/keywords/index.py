"""The search index: one SQLite file, in which each recording is one transaction."""

import os
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import numpy as np

from topicspot.arrays import Floats, Ints
from topicspot.errors import TopicspotError
from topicspot.keywords.entries import CELL, PART, Entry, Stamp, expand, unpack
from topicspot.recognizer.base import DEFAULT_RECOGNIZER, Recognizer, load_recognizer

APPLICATION, VERSION = int.from_bytes(b"tsix"), 1
_PATIENCE = 60.0  # seconds, while another process writes
_PART_BITS = 24  # a part's key is its channel's, and then its own number
_SCHEMA = (
    "CREATE TABLE recognizer (name TEXT, fingerprint TEXT, phones TEXT)",
    "CREATE TABLE recordings (location BLOB PRIMARY KEY, size INTEGER, modified INTEGER,"
    " path BLOB, seconds REAL, first_channel INTEGER, n_channels INTEGER) WITHOUT ROWID",
    "CREATE TABLE channels (id INTEGER PRIMARY KEY AUTOINCREMENT, symbols BLOB)",
    "CREATE TABLE parts (id INTEGER PRIMARY KEY, rows BLOB)",
    f"PRAGMA application_id = {APPLICATION}",
    f"PRAGMA user_version = {VERSION}",
)
_FOREIGN = "it is damaged, or was not written by topicspot index"


class _File:
    def __init__(self, path: Path, create: bool) -> None:
        self._path = path
        with self._explained():
            mode = os.O_RDWR | os.O_CREAT if create else os.O_RDONLY | os.O_NONBLOCK
            if create:
                path.parent.mkdir(parents=True, exist_ok=True)
            os.close(os.open(path, mode, 0o600))
            if not path.is_file():
                raise TopicspotError("it is not a file")
            self._db = sqlite3.connect(path.absolute(), timeout=_PATIENCE, isolation_level=None)
            for setting in ("trusted_schema = OFF", "secure_delete = ON", "page_size = 1024"):
                self._db.execute(f"PRAGMA {setting}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = error.strerror
        except (TopicspotError, sqlite3.OperationalError) as error:
            cause = str(error)
        except sqlite3.DatabaseError, zlib.error, ValueError, TypeError, LookupError:
            cause = _FOREIGN
        else:
            return
        raise TopicspotError(f"cannot use the index {self._path}: {cause}") from None

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[sqlite3.Connection]:
        with self._explained(), self._db:
            self._db.execute(f"BEGIN {kind}")
            yield self._db

    def _made_by(self) -> tuple[str, str, str] | None:
        """Return the recogniser's name, fingerprint and phonemes, unless the file is blank."""
        application, version, changes = (
            self._db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version", "schema_version")
        )
        if not (application or changes):
            return None
        if application != APPLICATION:
            raise TopicspotError(_FOREIGN)
        if version != VERSION:
            raise TopicspotError(f"its format is version {version}, and topicspot reads {VERSION}")
        name, fingerprint, phones = self._db.execute("SELECT * FROM recognizer").fetchone()
        return str(name), fingerprint, phones


class Writer(_File):
    """Opens an index, or starts one. Without a recogniser's name, an index keeps its own."""

    def __init__(self, path: Path, recognizer_name: str | None = None) -> None:
        asked = load_recognizer(recognizer_name) if recognizer_name else None
        super().__init__(path, create=True)
        with self._transaction("IMMEDIATE") as db:
            made_by = self._made_by()
            own = asked or load_recognizer(made_by[0] if made_by else DEFAULT_RECOGNIZER)
            if not made_by:
                for statement in _SCHEMA:
                    db.execute(statement)
                facts = own.name, own.fingerprint, " ".join(own.phones)
                db.execute("INSERT INTO recognizer VALUES (?, ?, ?)", facts)
            elif made_by[1] != own.fingerprint:
                raise TopicspotError(
                    f"it was made by the recogniser {made_by[0]} ({made_by[1]}), not "
                    f"{own.name} ({own.fingerprint}); use that one, or start a new index"
                )
        self.recognizer: Recognizer = own

    def lacking(self, paths: Sequence[str]) -> list[str]:
        """Return the paths that are new, changed or unreadable, and each file only once."""
        with self._explained():
            known = set(self._db.execute("SELECT location, size, modified FROM recordings"))
        found = []
        for path in paths:
            if not (stamp := Stamp.of(path)) or stamp not in known:
                known.add(stamp)
                found.append(path)
        return found

    def add(self, entry: Entry) -> None:
        """Store an entry that has no error, in place of any for the same file."""
        assert entry.stamp
        with self._transaction("IMMEDIATE") as db:
            self._remove(entry.stamp.location)
            keys = []
            for symbols, parts in entry.channels:
                key = db.execute("INSERT INTO channels VALUES (NULL, ?)", [symbols]).lastrowid or 0
                db.executemany(
                    "INSERT INTO parts VALUES (?, ?)", enumerate(parts, key << _PART_BITS)
                )
                keys.append(key)
            facts = *entry.stamp, os.fsencode(entry.path), entry.seconds, keys[0], len(keys)
            db.execute("INSERT INTO recordings VALUES (?, ?, ?, ?, ?, ?, ?)", facts)

    def prune(self) -> int:
        """Erase the recordings whose files are gone, and return how many they were."""
        with self._transaction("IMMEDIATE") as db:
            locations = [location for (location,) in db.execute("SELECT location FROM recordings")]
            gone = [location for location in locations if not os.path.exists(location)]
            for location in gone:
                self._remove(location)
        return len(gone)

    def _remove(self, location: bytes) -> None:
        query = (
            "SELECT first_channel, first_channel + n_channels FROM recordings WHERE location = ?"
        )
        if keys := self._db.execute(query, [location]).fetchone():
            self._db.execute("DELETE FROM recordings WHERE location = ?", [location])
            self._db.execute("DELETE FROM channels WHERE id >= ? AND id < ?", keys)
            parts = [key << _PART_BITS for key in keys]
            self._db.execute("DELETE FROM parts WHERE id >= ? AND id < ?", parts)


class Index(_File):
    """An index as it was when it was opened. Its channels' rows are numbered end to end."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, create=False)
        with self._transaction("DEFERRED") as db:
            if not (made_by := self._made_by()):
                raise TopicspotError("it is empty; add recordings with topicspot index")
            self.recognizer = load_recognizer(made_by[0])
            if " ".join(self.recognizer.phones) != made_by[2]:
                raise TopicspotError(f"{made_by[0]} now has other phonemes; start a new index")
            symbols, self._keys, sizes = bytearray(), [], [0]
            for key, row in db.execute("SELECT * FROM channels"):
                symbols += row
                self._keys.append(key)
                sizes.append(len(row))
            names = {
                first + channel: (os.fsdecode(name), channel)
                for name, first, count in db.execute(
                    "SELECT path, first_channel, n_channels FROM recordings"
                )
                for channel in range(min(count, len(sizes)))
            }
            self.channels = [names[key] for key in self._keys]  # each one's path and number
            self.bounds: Ints = np.cumsum(sizes)
            self.symbols: Ints = np.frombuffer(symbols, np.uint8)
            if (self.bounds % CELL).any():
                raise ValueError("a channel is not in whole cells")

    def channel_of(self, rows: Ints) -> Ints:
        return np.searchsorted(self.bounds, rows, "right") - 1

    def read(self, rows: Ints) -> tuple[Ints, Floats, Floats]:
        """Return those of the ascending `rows` that are there, their posteriors and their times.

        Padding is not, and nor is a recording that has been replaced meanwhile.
        """
        channels = self.channel_of(rows)
        places = rows - self.bounds[channels]
        keys = (np.array(self._keys, np.int64)[channels] << _PART_BITS) + places // PART
        wanted, which = np.unique(keys, return_inverse=True)
        with self._transaction("DEFERRED") as db:
            query = "SELECT rows FROM parts WHERE id = ?"
            found = (db.execute(query, [key]).fetchone() for key in wanted.tolist())
            nothing = unpack(zlib.compress(b""))
            stored, starts = zip(
                nothing, *(unpack(f[0]) if f else nothing for f in found), strict=True
            )
        bounds = np.cumsum(list(map(len, starts)))
        at = bounds[which] + places % PART
        at, rows = at[there := at < bounds[which + 1]], rows[there]
        chosen = np.concatenate(stored)[at], np.concatenate(starts)[at]
        return rows, *expand(*chosen, len(self.recognizer.phones))
