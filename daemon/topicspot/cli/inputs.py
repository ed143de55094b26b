"""Arguments that several commands share, and the failures that make the exit status 1."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from topicspot.cli.terminal import complain, progress
from topicspot.errors import TopicspotError
from topicspot.topics.methods import METHODS

if TYPE_CHECKING:
    from topicspot.recognizer.base import Recognizer
    from topicspot.runtime.pipeline import Pipeline
    from topicspot.topics.lessons import Lesson

Recordings = Annotated[list[str], typer.Argument(metavar="AUDIO...", help="Files or folders.")]
Examples = Annotated[
    Path,
    typer.Argument(
        metavar="EXAMPLES",
        help="A folder with a subfolder for each topic, or a CSV with topic and path or text.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON Lines.")]
RecognizerName = Annotated[
    str, typer.Option("--recognizer", metavar="NAME", help="accurate, fast, large or hmm.")
]
BundledRecognizer = Annotated[
    str | None,
    typer.Option("--recognizer", metavar="NAME", help="accurate or fast, with the bundled topics."),
]
Cache = Annotated[
    Path | None,
    typer.Option(
        metavar="FOLDER",
        help="Keep the examples' phonemes here for the next run. They reveal what was said.",
    ),
]
ModelFile = Annotated[
    Path | None,
    typer.Option("--model", "-m", metavar="FILE", help="The bundled topics if left out."),
]
Rules = Annotated[
    Path | None,
    typer.Option("--config", "-c", metavar="FILE", help="Use a daemon's model and rules."),
]
Jobs = Annotated[
    int | None,
    typer.Option(
        "--jobs", "-j", metavar="N", min=1, max=1024, help="Cores to use; all if left out."
    ),
]
Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask scheduler's cluster.")
]
METHOD_HELP = f"One of: {', '.join(METHODS)}."


def check_method(name: str) -> None:
    if name not in METHODS:
        raise TopicspotError(f"there is no method {name!r}; there are: {', '.join(METHODS)}")


def pipeline_of(model: Path | None, config: Path | None, recognizer: str | None) -> Pipeline:
    from topicspot.runtime.config import Config, load_config
    from topicspot.runtime.pipeline import Pipeline
    from topicspot.topics.storage import load_model

    settings = load_config(config) if config else Config()
    settings = settings.model_copy(update={"recognizer": recognizer or settings.recognizer})
    return Pipeline.of(settings, load_model(model) if model else None)


class Inputs:
    """Reads a command's inputs. One that fails is named, and the rest go on."""

    def __init__(self) -> None:
        self._failed = False

    def fail(self, what: object, cause: object) -> None:
        complain(f"skipped {what}: {cause}")
        self._failed = True

    def exit(self) -> None:
        raise typer.Exit(int(self._failed))

    def recordings(self, given: Sequence[str]) -> list[str]:
        """Replace each folder by its recordings. Paths stay as the user wrote them."""
        from topicspot.audio.files import files_under

        paths = []
        for name in given:
            if not os.path.isdir(name):
                paths.append(name)
            elif found := files_under(Path(name)):
                paths += [os.path.join(name, path.relative_to(name)) for path in found]
            else:
                self.fail(name, "the folder holds no audio files")
        return paths

    def lessons(self, examples: Path, recognizer: Recognizer, cache: Path | None) -> list[Lesson]:
        from topicspot.recognizer.cache import RecognitionCache
        from topicspot.topics.examples import read_examples
        from topicspot.topics.lessons import hear_examples

        listed = read_examples(examples)
        kept = RecognitionCache(cache, recognizer) if cache else None
        with progress("Listening") as advance:
            lessons, skipped = hear_examples(listed, recognizer, kept, advance)
        for example in skipped:
            self.fail(example.where, example.problem)
        return lessons
