"""`topicspot strength`."""

from dataclasses import asdict
from typing import Annotated

import typer

from topicspot.cli.inputs import AsJson, Inputs, RecognizerName
from topicspot.cli.terminal import say, say_json
from topicspot.errors import TopicspotError


def strength(
    terms: Annotated[
        list[str], typer.Argument(metavar="TERM...", help="Words, phrases or /phonemes/.")
    ],
    recognizer_name: RecognizerName = "accurate",
    as_json: AsJson = False,
) -> None:
    """Say how well terms will be spotted, from 0 to 1."""
    from topicspot.keywords.strength import WEAK, strength_of
    from topicspot.keywords.terms import read_term
    from topicspot.recognizer.base import load_recognizer

    recognizer, inputs = load_recognizer(recognizer_name), Inputs()
    for text in terms:
        try:
            found = strength_of(read_term(text, recognizer), recognizer)
        except TopicspotError as error:
            inputs.fail("a term", error)
            continue
        if as_json:
            say_json(asdict(found))
            continue
        say(f"{found.strength:.2f}  {text}  /{found.phones}/")
        for word, phones in found.guessed.items():
            say(f"      {word} is not in the dictionary; guessed /{phones}/")
        if found.strength < WEAK:
            say(f"      weak: {' and '.join(found.weaknesses)}")
    inputs.exit()
