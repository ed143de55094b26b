"""`topicspot distil`."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from topicspot.cli.terminal import say
from topicspot.errors import TopicspotError


def distil(
    corpus: Annotated[
        Path, typer.Argument(help="A folder of recordings, or a CSV with path and text columns.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER")],
    start: Annotated[
        Path | None,
        typer.Option(
            metavar="CHECKPOINT",
            exists=True,
            dir_okay=False,
            help="Adapt this network. Without it, training starts from whisper-tiny.",
        ),
    ] = None,
    shrink: Annotated[
        bool, typer.Option("--shrink", help="First cut it down to the size of fast.")
    ] = False,
    minutes: Annotated[float, typer.Option(min=0.01, help="How long the student trains.")] = 30,
    learning_rate: Annotated[
        float | None,
        typer.Option(min=0, help="The peak. [default: 1e-4 with --start alone, or else 6e-4]"),
    ] = None,
    sounds: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Noise and music, without speech.")
    ] = None,
    work: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="Keep the prepared corpus here, to resume or reuse. It holds the audio.",
        ),
    ] = None,
) -> None:
    """Adapt the recogniser to your own calls, or train one (needs the train extra)."""
    try:
        from topicspot.recognizer.recipe.stages import run_recipe
    except ModuleNotFoundError as error:
        raise TopicspotError(f"{error.name} is missing; install topicspot's train extra") from None

    with ExitStack() as stack:
        work = work or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        run_recipe(corpus, output, work, start, sounds, minutes, learning_rate, shrink)
    say(f"Wrote {output}. Train topics with --recognizer accurate:{output}")
