"""`topicspot scan`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from topicspot.cli.inputs import (
    AsJson,
    BundledRecognizer,
    Cluster,
    Inputs,
    Jobs,
    ModelFile,
    Recordings,
    Rules,
    pipeline_of,
)
from topicspot.cli.terminal import clock, describe_alert, describe_scores, progress, say, say_json


def _show(path: str, channels: list[dict[str, Any]], as_json: bool) -> None:
    for number, facts in enumerate(channels):
        if as_json:
            say_json({"path": path, "channel": number, **facts})
            continue
        name = f"{path}, channel {number}" if len(channels) > 1 else path
        say(f"{name}  {clock(facts['seconds'])}  {describe_scores(facts['scores'])}")
        for alert in facts["alerts"]:
            say(f"  ALERT {describe_alert(alert)}")


def scan(
    audio: Recordings,
    model: ModelFile = None,
    config: Rules = None,
    recognizer: BundledRecognizer = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
    resume: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Keep results here, and do not scan those files again."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score recordings as the daemon would."""
    from topicspot.runtime.journal import Journal
    from topicspot.runtime.scan import scan_files

    pipeline, inputs = pipeline_of(model, config, recognizer), Inputs()
    paths = inputs.recordings(audio)
    with (
        Journal(resume, pipeline.digest) if resume else nullcontext() as journal,
        progress("Scanning") as advance,
    ):
        results = scan_files(pipeline, paths, jobs, cluster, journal)
        for done, (path, scanned) in enumerate(zip(paths, results, strict=True), 1):
            advance(done, len(paths))
            if not scanned.error:
                _show(path, scanned.channels, as_json)
                continue
            alerts = ", ".join(map(describe_alert, scanned.alerts))
            before = f"; before that it raised {alerts}" if alerts else ""
            inputs.fail(path, scanned.error + before)
    inputs.exit()
