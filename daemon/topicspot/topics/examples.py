"""Reads the user's list of examples: a folder with a subfolder for each topic, or a table."""

import csv
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from topicspot.audio.files import AUDIO_SUFFIXES, files_under
from topicspot.errors import TopicspotError
from topicspot.tables import MAX_TEXT, beside, read_table, read_text

OTHER = "other"
_COLUMNS = ("topic", "path", "text", "fold")


@dataclass(frozen=True)
class Example:
    """Has a recording, or text, or both; or else a `problem`."""

    topic: str
    where: str  # how to name it in a message
    audio: Path | None = None
    text: str = ""
    fold: str = ""
    problem: str = ""


def _from_file(example: Example, path: Path) -> Example:
    if path.suffix.lower() != ".txt":
        return replace(example, audio=path)
    try:
        return replace(example, text=read_text(path))
    except TopicspotError as error:
        return replace(example, problem=str(error))


def _from_folder(folder: Path) -> Iterator[Example]:
    for topic in sorted(folder.iterdir()):
        if topic.is_dir() and not topic.name.startswith((".", "__MACOSX")):
            paths = files_under(topic, AUDIO_SUFFIXES | {".txt"})
            if not paths:
                yield Example(topic.name, str(topic), problem="it holds no audio or .txt files")
            yield from (_from_file(Example(topic.name, str(path)), path) for path in paths)


def _from_table(table: Path) -> Iterator[Example]:
    for line, (topic, path, text, fold), problem in read_table(table, _COLUMNS):
        where = f"{table}, line {line}" + (f" ({path})" if path else "")
        example = Example(topic, where, text=text, fold=fold)
        if problem or not topic:
            yield replace(example, problem=problem or "it has no topic")
        elif not (path or text):
            yield replace(example, topic="", problem="it has neither a path nor text")
        else:
            yield _from_file(example, beside(table, path)) if path else example


def read_examples(path: Path) -> list[Example]:
    """Topics that differ only in case or spacing are one, spelt as most of its examples have it."""
    try:
        examples = list(_from_folder(path) if path.is_dir() else _from_table(path))
    except (TopicspotError, OSError, csv.Error) as error:
        raise TopicspotError(f"{path}: {error}") from None
    if not examples:
        layout = "; make a subfolder for each topic" if path.is_dir() else ""
        raise TopicspotError(f"{path}: it holds no examples{layout}")
    names = [" ".join(unicodedata.normalize("NFKC", example.topic).split()) for example in examples]
    usual = {OTHER: OTHER}
    for name, _ in Counter(names).most_common():
        if "." in name or not name.isprintable():
            raise TopicspotError(
                f"{path}: rename the topic {name!r}; a name cannot hold a full stop, "
                "which ends it in an alert's subject, or control characters"
            )
        usual.setdefault(name.casefold(), name)
    too_long = f"its text is over {MAX_TEXT:,} characters"
    return [
        replace(
            example,
            topic=usual[name.casefold()],
            problem=too_long if len(example.text) > MAX_TEXT else example.problem,
        )
        for example, name in zip(examples, names, strict=True)
    ]
