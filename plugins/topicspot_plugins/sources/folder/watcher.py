"""Finds the recordings in a folder that have stopped changing.

It polls, which also works on network file systems, and lists only the folders that have changed.
"""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from topicspot.audio import wav
from topicspot.audio.files import AUDIO_SUFFIXES, HEADERLESS
from topicspot_plugins.sources.folder import voicemail

_SETTLE = 1.0  # seconds without a change, for a file whose header says that it is complete
_FULL_PASS = 60.0  # a file that is rewritten in place does not change its folder
_WARM = 30.0  # nor does one that grows, so a folder is listed for a while after each change

Stamp = tuple[int, int, int]  # inode, size and time of change


def stamp_of(path: Path) -> Stamp:
    facts = path.stat()
    return facts.st_ino, facts.st_size, facts.st_mtime_ns


@dataclass
class _Listing:
    changed: int = -1
    warm_until: float = 0.0
    folders: list[Path] = field(default_factory=list)
    files: dict[str, Stamp] = field(default_factory=dict)


def _looks_complete(path: Path) -> bool:
    """Only a WAV header, or a voicemail's .txt, can tell."""
    if (
        voicemail.is_message(path)
        and path.with_suffix(".txt").exists()
        and path.suffix.lower() in HEADERLESS
    ):
        return True
    with path.open("rb") as file:
        data = wav.data_chunk(file.fileno())
    return bool(data and data.stated and not (data.unfinished or data.cut))


class Watcher:
    def __init__(self, root: Path, settle: float) -> None:
        self._root, self._settle = root, settle
        self._listings: dict[Path, _Listing] = {}
        self._changing: dict[Path, tuple[Stamp | None, float]] = {}  # and since when it is still
        self._next_full_pass = 0.0
        self.problems: list[OSError] = []

    def look_again(self, path: Path, delay: float) -> None:
        self._changing[path] = None, time.monotonic() + delay

    def forget(self) -> None:
        """Have every file reported once more."""
        self._listings = {}

    def poll(self) -> list[tuple[Path, Stamp]]:
        """Return the files that are new or changed, and now still; the oldest first."""
        now, self.problems = time.monotonic(), []
        if everything := now >= self._next_full_pass:
            self._next_full_pass = now + _FULL_PASS
        listings, folders = {}, [self._root]
        while folders:
            folder = folders.pop()
            try:
                listings[folder] = listing = self._list(folder, everything, now)
            except OSError as error:
                if folder == self._root or not isinstance(error, FileNotFoundError):
                    self.problems.append(error)
            else:
                folders += listing.folders
        self._listings = listings
        return sorted(self._settled(now), key=lambda found: found[1][2])

    def _list(self, folder: Path, anyway: bool, now: float) -> _Listing:
        old, changed = self._listings.get(folder, _Listing()), folder.stat().st_mtime_ns
        if changed == old.changed and not anyway and now > old.warm_until:
            return old
        entries = [entry for entry in os.scandir(folder) if not entry.name.startswith(".")]
        folders = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
        files = {entry.name for entry in entries if entry.is_file()}
        audio = [name for name in files if os.path.splitext(name)[1].lower() in AUDIO_SUFFIXES]
        folders, audio = voicemail.without_extras(folder, folders, audio, files)
        warm_until = old.warm_until if changed == old.changed else now + _WARM
        new = _Listing(changed, warm_until, [folder / name for name in folders])
        for name in audio:
            try:
                new.files[name] = stamp = stamp_of(folder / name)
            except FileNotFoundError:
                continue
            if stamp != old.files.get(name):
                self._changing.setdefault(folder / name, (stamp, now))
                new.warm_until = now + _WARM
        return new

    def _settled(self, now: float) -> Iterator[tuple[Path, Stamp]]:
        for path, (known, since) in list(self._changing.items()):
            if now < since + min(_SETTLE, self._settle):
                continue
            try:
                if (stamp := stamp_of(path)) != known:
                    self._changing[path] = stamp, now
                    continue
                if now < since + self._settle and not _looks_complete(path):
                    continue
            except FileNotFoundError:
                del self._changing[path]
            except OSError as error:  # Asterisk widens a message's permissions after renaming it
                self.problems.append(error)
            else:
                del self._changing[path]
                yield path, stamp
