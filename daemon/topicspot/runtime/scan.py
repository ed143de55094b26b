"""Screens recordings as if they were calls, in memory that does not grow with their length."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from topicspot.audio.files import read_blocks
from topicspot.recognizer.recordings import hear_recordings, in_order
from topicspot.runtime.journal import Journal
from topicspot.runtime.pipeline import Pipeline
from topicspot.runtime.screen import Screen
from topicspot.runtime.spread import spread


@dataclass(frozen=True)
class Scanned:
    channels: list[dict[str, Any]]  # each with its `seconds`, `scores` and raised `alerts`
    error: str = ""  # the channels then hold what came before it

    @property
    def alerts(self) -> list[dict[str, Any]]:
        return [alert for channel in self.channels for alert in channel["alerts"]]


def _as_finished(pipeline: Pipeline, paths: Sequence[str]) -> Iterator[tuple[int, Scanned]]:
    partial: dict[int, list[tuple[Screen, list[Any]]]] = {}
    for part in hear_recordings(
        pipeline.model.recognizer, map(read_blocks, paths), pipeline.prompts
    ):
        if part.index not in partial:
            partial[part.index] = [(Screen(pipeline, at), []) for at in range(len(part.heard))]
        for (screen, raised), heard in zip(partial[part.index], part.heard, strict=True):
            for alert in screen.update(heard):
                if alert.change == "raised":
                    raised.append(alert.event("", {"source": "file"}).data)
        if part.done:
            channels = [
                {"seconds": part.seconds, "scores": screen.peaks, "alerts": raised}
                for screen, raised in partial.pop(part.index)
            ]
            yield part.index, Scanned(channels, str(part.error or ""))


def _scan_here(pipeline: Pipeline, paths: Sequence[str]) -> Iterator[Scanned]:
    return in_order(_as_finished(pipeline, paths))


def scan_files(
    pipeline: Pipeline,
    paths: Sequence[str],
    jobs: int | None = 1,
    cluster: str | None = None,
    journal: Journal | None = None,
) -> Iterator[Scanned]:
    """Yield one result for each path, in the order given. `jobs` of None is all cores."""
    known = [bool(journal and journal.has(path)) for path in paths]
    fresh = [path for path, done in zip(paths, known, strict=True) if not done]
    results = spread(partial(_scan_here, pipeline), pipeline.model.recognizer, fresh, jobs, cluster)
    for path, done in zip(paths, known, strict=True):
        scanned = Scanned(journal.read(path)) if journal and done else next(results)
        if journal and not (done or scanned.error):
            journal.write(path, scanned.channels)
        for channel in scanned.channels:
            channel["alerts"] = [alert | {"call_id": path} for alert in channel["alerts"]]
        yield scanned
    next(results, None)  # so that the workers are sent home
