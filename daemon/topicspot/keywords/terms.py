"""Reads a word or phrase, spelt normally or as phonemes, into the ways that it may be said."""

from dataclasses import dataclass
from typing import NamedTuple

from topicspot.errors import TopicspotError
from topicspot.recognizer.base import Recognizer
from topicspot.recognizer.english.normalise import spoken_words
from topicspot.recognizer.english.pronounce import listed, pronounce_word
from topicspot.recognizer.language import find_language
from topicspot.topics.text import speaks_english

Phones = tuple[int, ...]
MOST_CHARACTERS, MOST_PHONES = 300, 64
_MOST_PRONUNCIATIONS = 6


class Word(NamedTuple):
    text: str
    pronunciations: tuple[Phones, ...]  # the usual one first
    guessed: bool = False


@dataclass(frozen=True)
class Term:
    text: str  # as the user wrote it
    words: tuple[Word, ...]

    @property
    def phones(self) -> Phones:
        return tuple(phone for word in self.words for phone in word.pronunciations[0])

    def pronunciations(self) -> list[list[Phones]]:
        """Return the usual way to say each word, and then that with one word said otherwise."""
        usual = [word.pronunciations[0] for word in self.words]
        others = [
            [*usual[:at], other, *usual[at + 1 :]]
            for at, word in enumerate(self.words)
            for other in word.pronunciations[1:]
        ]
        return [usual, *others][:_MOST_PRONUNCIATIONS]


def spell(phones: Phones, recognizer: Recognizer) -> str:
    return " ".join(recognizer.phones[phone] for phone in phones)


def _as_phonemes(text: str, recognizer: Recognizer) -> Word | None:
    """Phonemes stand between slashes, which may be left out where there can be no doubt."""
    index = {phone: at for at, phone in enumerate(recognizer.phones) if at}
    marked, names = text.startswith("/") or text.endswith("/"), text.strip("/").split()
    found = [index.get(name) or index.get(name.lower().rstrip("012"), 0) for name in names]
    if marked and not all(found):
        raise TopicspotError(
            f"{text!r}: {names[found.index(0)]!r} is not a phoneme of {recognizer.name}; "
            f"separate them by spaces, and choose from: {' '.join(index)}"
        )
    initials = speaks_english(recognizer) and all(len(name) == 1 for name in names)
    if found and (marked or (all(found) and len(found) > 2 and not initials)):
        return Word(text, (tuple(found),))
    return None


def _english(text: str) -> list[Word]:
    if any(letter.isalpha() and not spoken_words(letter) for letter in text):
        raise TopicspotError(f"{text!r} has letters that are not English; write it as it sounds")
    words = []
    for word in spoken_words(text):
        known = tuple(dict.fromkeys(listed(word.lower())))
        words.append(Word(word.lower(), known or (pronounce_word(word),), guessed=not known))
    return words


def _foreign(text: str, recognizer: Recognizer) -> list[Word]:
    language = find_language(recognizer)
    if language is None or language.unknown(text):
        raise TopicspotError(
            f"{text!r}: {recognizer.name} has no dictionary that says how this is said; write it "
            f"as phonemes between slashes, from: {' '.join(recognizer.phones[1:])}"
        )
    return [Word(word, (phones,)) for word, phones in language.pronounce(text)]


def read_term(text: str, recognizer: Recognizer) -> Term:
    if len(text) > MOST_CHARACTERS:
        raise TopicspotError(f"{text[:30]!r}... is over {MOST_CHARACTERS} characters; shorten it")
    plain = text.strip()
    if word := _as_phonemes(plain, recognizer):
        words = [word]
    else:
        words = _english(plain) if speaks_english(recognizer) else _foreign(plain, recognizer)
    term = Term(text, tuple(words))
    if len(term.phones) < 2:
        raise TopicspotError(
            f"{text!r} is too short, or cannot be pronounced; give a word of two phonemes or "
            "more, or its phonemes between slashes"
        )
    if len(term.phones) > MOST_PHONES:
        raise TopicspotError(f"{text!r} has over {MOST_PHONES} phonemes; shorten it")
    return term
