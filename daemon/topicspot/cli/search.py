"""`topicspot search`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from topicspot.cli.inputs import AsJson
from topicspot.cli.terminal import clock, complain, say, say_json


class Method(StrEnum):
    SPOTTER = "spotter"
    HMM = "hmm"
    VECTORS = "vectors"


def search(
    index_path: Annotated[Path, typer.Argument(metavar="INDEX", help="From topicspot index.")],
    text: Annotated[str, typer.Argument(metavar="TERM", help="A word, a phrase or /phonemes/.")],
    as_json: AsJson = False,
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=10_000, help="At most.")] = 50,
    least: Annotated[
        float, typer.Option("--min-score", metavar="SCORE", min=0, max=1, help="At least.")
    ] = 0.001,
    method: Annotated[Method, typer.Option(help="The last two are baselines.")] = Method.SPOTTER,
) -> None:
    """Find where a word or phrase is said in indexed recordings, the surest first."""
    from topicspot.keywords import search as finding
    from topicspot.keywords.index import Index
    from topicspot.keywords.terms import read_term, spell

    with Index(index_path) as index:
        term = read_term(text, index.recognizer)
        if any(word.guessed for word in term.words):
            complain(f"guessed that it is said /{spell(term.phones, index.recognizer)}/")
        if method is Method.SPOTTER:
            found = finding.search(index, term, limit)
        else:
            found = finding.search_by_symbols(index, term, limit, method is Method.VECTORS)
        several = {path for path, channel in index.channels if channel}
    if not (found := [each for each in found if each.score >= least]):
        complain("nothing was found")
    for each in found:
        if as_json:
            say_json(each._asdict())
        else:
            name = f"{each.path}, channel {each.channel}" if each.path in several else each.path
            say(f"{each.score:.3f}  {clock(each.start)}-{clock(each.end)}  {name}")
