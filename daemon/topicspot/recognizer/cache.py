"""Keeps what was heard in recordings on disk, for users who ask, so that retraining is quick."""

import hashlib
import zipfile
from pathlib import Path

import numpy as np

from topicspot.output import replacing
from topicspot.recognizer.base import Heard, Recognizer
from topicspot.recognizer.recordings import Recording, joined

_VERSION = 1  # raise it when the front end would cut or merge differently


class RecognitionCache:
    """Entries are found by the audio's content, so a changed file is never mistaken."""

    def __init__(self, folder: Path, recognizer: Recognizer) -> None:
        self._folder, self._recognizer = folder, recognizer

    def _entry(self, audio: Path, speed: float) -> Path:
        with audio.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()[:32]
        return self._folder / f"v{_VERSION}-{self._recognizer.fingerprint}-{digest}-{speed}.npz"

    def get(self, audio: Path, speed: float) -> Recording | None:
        try:
            with self._entry(audio, speed).open("rb") as file, np.load(file) as stored:
                posteriors, times, parts = stored["posteriors"], stored["times"], stored["parts"]
                recording = Recording(
                    [[] for _ in range(stored["channels"])], float(stored["seconds"])
                )
        except OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile:
            return None
        start = 0
        for channel, size, until, pause in parts.tolist():
            rows = slice(start, start := start + int(size))
            heard = Heard(posteriors[rows], times[rows], until, bool(pause))
            recording.channels[int(channel)].append(heard)
        return recording

    def put(self, audio: Path, speed: float, recording: Recording) -> None:
        parts = [(at, part) for at, channel in enumerate(recording.channels) for part in channel]
        posteriors, times = joined([part for _, part in parts], len(self._recognizer.phones))
        with replacing(self._entry(audio, speed)) as file:
            np.savez(
                file,
                posteriors=posteriors,
                times=times,
                parts=[(at, len(part.times), part.until, part.pause) for at, part in parts],
                channels=len(recording.channels),
                seconds=recording.seconds,
            )
