"""`topicspot evaluate`."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from topicspot.cli.inputs import METHOD_HELP, AsJson, Cache, Examples, Inputs, check_method
from topicspot.cli.terminal import complain, progress, say, say_json, say_table
from topicspot.errors import TopicspotError
from topicspot.topics.methods import DEFAULT_METHOD

if TYPE_CHECKING:
    from topicspot.evaluation.trials import Trial


def _print_json(trials: Sequence[Trial]) -> None:
    from topicspot.evaluation import mcnemar
    from topicspot.evaluation.figures import confusions, figures, misses_at_rates

    for at, trial in enumerate(trials):
        compared = {other.name: mcnemar.compare(trial, other) for other in trials[:at]}
        say_json(
            {
                "method": trial.name,
                **asdict(figures(trial)),
                "missed_at_false_alarms_per_hour": misses_at_rates(trial),
                "topics": {name: asdict(figures(trial, t)) for t, name in enumerate(trial.topics)},
                "confusions": confusions(trial),
                "mcnemar": {name: list(map(asdict, tests)) for name, tests in compared.items()},
            }
        )


def _print_tables(trials: Sequence[Trial]) -> None:
    from topicspot.evaluation import mcnemar
    from topicspot.evaluation.figures import COLUMNS, cells, confusions, figures, misses_at_rates

    for trial in trials:
        rows = [[topic, *cells(figures(trial, at))] for at, topic in enumerate(trial.topics)]
        say_table([trial.name, *COLUMNS], [*rows, ["all topics", *cells(figures(trial))]])
        if misses := [f"{share:.1%} at {rate}" for rate, share in misses_at_rates(trial).items()]:
            say(f"Missed, by false alarms a topic an hour: {', '.join(misses)}")
        wrong = [
            (n, a, b) for a, row in confusions(trial).items() for b, n in row.items() if a != b
        ]
        if worst := [f"{a} as {b} ({n})" for n, a, b in sorted(wrong, reverse=True)[:4]]:
            say(f"Most confused: {', '.join(worst)}")
        say()
    for first, second in combinations(trials, 2):
        say(f"McNemar, {mcnemar.verdict(first, second, mcnemar.compare(first, second))}")


def evaluate(
    examples: Examples,
    model_path: Annotated[
        Path | None,
        typer.Option("--model", "-m", metavar="FILE", help="Test this model; train nothing."),
    ] = None,
    methods: Annotated[
        list[str] | None,
        typer.Option("--method", metavar="NAME", help=f"{METHOD_HELP} Repeat it to compare."),
    ] = None,
    recognizer_name: Annotated[
        str | None, typer.Option("--recognizer", metavar="NAME", help="For cross-validation.")
    ] = None,
    report: Annotated[Path | None, typer.Option(metavar="HTML", help="Write a report.")] = None,
    cache: Cache = None,
    as_json: AsJson = False,
) -> None:
    """Test a model on examples or, without one, cross-validate on them."""
    from topicspot.evaluation.trials import cross_validate, try_model
    from topicspot.output import replacing
    from topicspot.recognizer.base import DEFAULT_RECOGNIZER, load_recognizer
    from topicspot.topics.examples import OTHER
    from topicspot.topics.storage import load_model

    for method in methods or ():
        check_method(method)
    if model_path and (methods or recognizer_name):
        raise TopicspotError(
            "a model has its own method and recogniser; leave --model or those out"
        )
    model = load_model(model_path) if model_path else None
    recognizer = (
        model.recognizer if model else load_recognizer(recognizer_name or DEFAULT_RECOGNIZER)
    )
    inputs, trials = Inputs(), []
    lessons = inputs.lessons(examples, recognizer, cache)
    if not lessons:
        raise TopicspotError(f"{examples}: none of its examples can be used")
    if model:
        known = {OTHER, *map(str.casefold, model.topics)}
        for topic in sorted({lesson.example.topic for lesson in lessons}):
            if topic.casefold() not in known:
                complain(f"warning: the model has no topic {topic}; it counts as other talk")
        trials.append(try_model(model, lessons, model.method))
    else:
        for method in dict.fromkeys(methods or [DEFAULT_METHOD]):
            with progress(f"Cross-validating {method}") as advance:
                trials.append(cross_validate(lessons, recognizer, method, advance))
    (_print_json if as_json else _print_tables)(trials)
    if report:
        from topicspot.evaluation.report import render_report

        with replacing(report) as file:
            file.write(render_report(f"Topics in {examples.resolve().name}", trials).encode())
    inputs.exit()
