"""Talk about nothing in particular, against which every topic is learnt and calibrated."""

from functools import cache

from topicspot.recognizer.base import Heard, load_recognizer
from topicspot.recognizer.language import find_language
from topicspot.recognizer.profile import load_profile
from topicspot.topics.text import as_heard, hear_text

_UTTERANCES_A_PASSAGE = 8


@cache
def background(recognizer_name: str) -> list[list[Heard]]:
    """Return passages of under a minute: real read speech, and conversation heard from text."""
    recognizer = load_recognizer(recognizer_name)
    spoken = load_profile(recognizer.profile).utterances()
    passages = [
        as_heard(spoken[at : at + _UTTERANCES_A_PASSAGE], recognizer)
        for at in range(0, len(spoken), _UTTERANCES_A_PASSAGE)
    ]
    if language := find_language(recognizer):
        passages += [hear_text(text, recognizer)[0] for text in language.small_talk()]
    return passages
