"""`topicspot bench`."""

from typing import Annotated

import typer

from topicspot.cli.demo import CALLS
from topicspot.cli.inputs import AsJson, BundledRecognizer, Jobs, ModelFile, Rules, pipeline_of
from topicspot.cli.terminal import say, say_json, say_table


def bench(
    model: ModelFile = None,
    config: Rules = None,
    recognizer: BundledRecognizer = None,
    jobs: Jobs = None,
    seconds: Annotated[float, typer.Option(min=0.1, max=600, help="For each measurement.")] = 3,
    as_json: AsJson = False,
) -> None:
    """Measure this machine, and say how many live calls it will hold."""
    import numpy as np

    from topicspot.audio.files import read_blocks
    from topicspot.evaluation.capacity import TALK_SHARE, in_turns, measure
    from topicspot.runtime.cores import n_workers

    pipeline, cores, rows = pipeline_of(model, config, recognizer), n_workers(jobs), []
    speech = np.concatenate(
        [b[:, 0] for path in sorted(CALLS.iterdir()) for b in read_blocks(path)]
    )
    name = pipeline.model.recognizer.name
    for share, samples in ((1.0, speech), (TALK_SHARE, in_turns(speech))):
        (alone,) = together = measure(pipeline, samples, 1, seconds)
        if cores > 1:
            together = measure(pipeline, samples, cores, seconds)
        total = sum(each.calls for each in together)
        # One process reads every call's socket.
        total = min(total, int(alone.calls / alone.stage_shares["sources"]))
        rows.append([f"{share:.0%}", f"{alone.times_real_time:.0f}", str(alone.calls), str(total)])
        if as_json:
            facts = {"recognizer": name, "speech": share, "times_real_time": alone.times_real_time}
            facts |= {"calls_per_core": alone.calls, "cores": cores, "calls": total}
            say_json(facts | {"stages": alone.stage_shares})
    if not as_json:
        say_table(["speech", "times real time", "calls on a core", f"calls on {cores} cores"], rows)
        n_topics = len(pipeline.enabled)
        say(f"With {name} and {n_topics} topics, over AudioSocket. Each channel is a call.")
