"""Keeps each recording's result as it is finished, so that an interrupted scan can go on."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from topicspot.errors import TopicspotError

VERSION = 1


def _stamp(path: str) -> str:
    with suppress(OSError, ValueError):
        facts = os.stat(path)
        return f"{facts.st_size} {facts.st_mtime_ns} {path}"
    return ""


class Journal:
    """JSON Lines: a header, and then a line for each recording. Only their places are in memory."""

    def __init__(self, path: Path, settings: str) -> None:
        """`settings` stands for all else that the results depend on."""
        self._path, self._places = path, {}
        header = {"format": "topicspot scan journal", "version": VERSION, "settings": settings}
        try:
            self._file = file = open(path, "a+b", opener=lambda p, flags: os.open(p, flags, 0o600))  # noqa: SIM115
            file.seek(0)
            if first := file.readline(4096):
                self._check(first, header)
            end = len(first)
            for line in file:
                if line.endswith(b"\n"):  # or else the last scan died while writing it
                    self._places[json.loads(line)["file"]], end = end, end + len(line)
            file.truncate(end)
        except OSError as error:
            raise TopicspotError(f"cannot use {path}: {error.strerror}") from None
        except ValueError, TypeError, KeyError, RecursionError:
            raise TopicspotError(f"{path} is not a journal of scan, or is damaged") from None
        self._stamps: dict[str, str] = {}
        if not first:
            self._append(header)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def has(self, path: str) -> bool:
        """Say whether the recording was scanned as it is now."""
        return self._stamps.setdefault(path, _stamp(path)) in self._places

    def read(self, path: str) -> Any:
        self._file.seek(self._places[self._stamps[path]])
        return json.loads(self._file.readline())["result"]

    def write(self, path: str, result: Any) -> None:
        self._append({"file": self._stamps[path], "result": result})

    def _check(self, line: bytes, header: dict[str, Any]) -> None:
        found = json.loads(line)
        if found["format"] != header["format"]:
            raise ValueError
        if found["version"] > VERSION:
            raise TopicspotError(f"{self._path} was written by a later topicspot; upgrade this one")
        if found["settings"] != header["settings"]:
            raise TopicspotError(
                f"{self._path} is of another model or other rules; name a new file"
            )

    def _append(self, value: object) -> None:
        try:
            self._file.write(json.dumps(value).encode() + b"\n")
            self._file.flush()
        except OSError as error:
            raise TopicspotError(f"cannot write {self._path}: {error.strerror}") from None
