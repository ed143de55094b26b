"""`topicspot index`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from topicspot.cli.inputs import Cluster, Inputs, Jobs, Recordings
from topicspot.cli.terminal import progress, say


def index(
    audio: Recordings,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="INDEX", help="The file to make or add to.")
    ],
    recognizer_name: Annotated[
        str | None,
        typer.Option("--recognizer", metavar="NAME", help="The index's own, or else accurate."),
    ] = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="Also erase recordings whose files are gone.")
    ] = False,
    jobs: Jobs = None,
    cluster: Cluster = None,
) -> None:
    """Add new and changed recordings to a search index. It reveals what was said."""
    from topicspot.keywords.entries import make_entries
    from topicspot.keywords.index import Writer
    from topicspot.runtime.spread import spread

    inputs, n_added, seconds = Inputs(), 0, 0.0
    given = inputs.recordings(audio)
    with Writer(output, recognizer_name) as writer, progress("Indexing") as advance:
        erased = f" Erased {writer.prune()}." if prune else ""
        paths = writer.lacking(given)
        work = partial(make_entries, writer.recognizer)
        entries = spread(work, writer.recognizer, paths, jobs, cluster)
        for done, (path, entry) in enumerate(zip(paths, entries, strict=True), 1):
            advance(done, len(paths))
            if entry.error:
                inputs.fail(path, entry.error)
                continue
            writer.add(replace(entry, path=path))  # a cluster was given its full path
            n_added, seconds = n_added + 1, seconds + entry.seconds
    skipped = len(given) - len(paths)
    say(f"Added {n_added} to {output}, {seconds / 3600:.2f} h; {skipped} already there.{erased}")
    inputs.exit()
