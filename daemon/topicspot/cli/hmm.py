"""`topicspot train-hmm`."""

from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import Annotated

import typer

from topicspot.cli.inputs import Inputs
from topicspot.cli.terminal import progress, say


def train_hmm(
    speech: Annotated[
        Path,
        typer.Argument(
            metavar="SPEECH", help="A CSV with path, text or labels, and perhaps speaker."
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER")],
    dictionary: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A word and its phonemes on each line. [default: English]"
        ),
    ] = None,
    line: Annotated[
        bool,
        typer.Option(help="Simulate a telephone line. Recordings of real calls need none."),
    ] = True,
) -> None:
    """Train an HMM recogniser for any language, from transcribed speech."""
    # The trainer belongs to the plugin, which the core finds and never names.
    plugin = entry_points(group="topicspot.recognizers")["hmm"].module
    recipe, inputs = import_module(f"{plugin}.training.recipe"), Inputs()
    recipe.check_output(output)
    with progress("Reading") as advance:
        language, corpus = recipe.load_corpus(speech, dictionary, line, inputs.fail, advance)
    say("Phoneme error on held-out speech, as each step is added:")
    for stage in recipe.stages(language, corpus):
        say(f"{stage.error:7.1%}  {stage.name}{'' if stage.kept else ' (left out)'}")
        if stage.kept:
            best = stage.model
    recipe.finish(best, corpus, output)
    say(f"Wrote {output}. Train topics with --recognizer hmm:{output}")
    inputs.exit()
