"""`topicspot train`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from topicspot.cli.inputs import METHOD_HELP, Cache, Examples, Inputs, RecognizerName, check_method
from topicspot.cli.terminal import complain, progress, say, say_table
from topicspot.errors import TopicspotError
from topicspot.topics.methods import DEFAULT_METHOD, HALF_LIVES, KEYWORDS

_WEAK = 0.5


def train(
    examples: Examples,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The model.")],
    method: Annotated[str, typer.Option(metavar="NAME", help=METHOD_HELP)] = DEFAULT_METHOD,
    recognizer_name: RecognizerName = "accurate",
    half_life: Annotated[
        list[float] | None,
        typer.Option(
            metavar="SECONDS",
            min=1,
            max=3600,
            help="How fast talk is forgotten; may be repeated. "
            f"[default: {' and '.join(f'{seconds:g}' for seconds in HALF_LIVES)}]",
        ),
    ] = None,
    cache: Cache = None,
) -> None:
    """Learn topics from example recordings or text."""
    from topicspot.recognizer.base import load_recognizer
    from topicspot.topics import training
    from topicspot.topics.lessons import FEW
    from topicspot.topics.storage import save_model

    check_method(method)
    if output.is_dir() or output.resolve() == examples.resolve():
        raise TopicspotError(f"-o {output} would replace a folder or the examples; name a new file")
    recognizer, inputs = load_recognizer(recognizer_name), Inputs()
    lessons = inputs.lessons(examples, recognizer, cache)
    with progress("Learning") as advance:
        result = training.train(lessons, recognizer, method, half_life or HALF_LIVES, advance)
    model = result.model
    save_model(model, output)
    counts = Counter(lesson.example.topic for lesson in lessons)
    facts = list(zip(model.topics, model.calibration.thresholds, result.caught, strict=True))
    say_table(
        ["topic", "examples", "threshold", "caught when held out"],
        [[name, str(counts[name]), f"{level:.3f}", f"{share:.0%}"] for name, level, share in facts],
    )
    if method == KEYWORDS:
        words = model.features.vocabulary.words
        for name, weights in zip(model.topics, model.scorer.weights.T, strict=True):
            say(f"{name}: {', '.join(words[at] for at in (-weights).argsort() if weights[at])}")
    for name, _, share in facts:
        if counts[name] < FEW or share < _WEAK:
            complain(
                f"warning: {name} will miss calls that are worded unlike its {counts[name]} "
                "examples; add more, in the different ways that callers put it"
            )
    say(f"Wrote {output}.")
    inputs.exit()
