"""What is known of the words that a recogniser hears: English, or a user's own dictionary."""

import gzip
import hashlib
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np

from topicspot.errors import TopicspotError
from topicspot.recognizer import english
from topicspot.recognizer.base import Recognizer
from topicspot.recognizer.english.normalise import NUMBER_WORDS
from topicspot.recognizer.english.pronounce import pronounce
from topicspot.recognizer.english.vocabulary import Vocabulary, load_vocabulary, pad_spellings

_MOST_WORDS = 20_000
_UNSEEN = 0.3  # the count of a word that the dictionary has and the transcripts do not
_CALL_TALK_ROUNDS, _CALL_TALK_LINES = 4, 6


class Language(Protocol):
    @property
    def phones(self) -> tuple[str, ...]: ...

    @property
    def vocabulary(self) -> Vocabulary: ...

    @property
    def number_words(self) -> frozenset[str]: ...

    def pronounce(self, text: str) -> list[tuple[str, tuple[int, ...]]]:
        """Return each word of `text` that can be said, in lower case, with its phonemes."""

    def unknown(self, text: str) -> list[str]:
        """Return the words that `pronounce` leaves out."""

    def small_talk(self) -> list[str]:
        """Return passages about nothing in particular."""


class English:
    phones: tuple[str, ...] = english.PHONES
    number_words = NUMBER_WORDS

    @property
    def vocabulary(self) -> Vocabulary:
        return load_vocabulary()

    def pronounce(self, text: str) -> list[tuple[str, tuple[int, ...]]]:
        return pronounce(text)

    def unknown(self, text: str) -> list[str]:
        return []

    def small_talk(self) -> list[str]:
        packed = (english.DATA / "background.txt.gz").read_bytes()
        texts = gzip.decompress(packed).decode().split("\n")
        # Greetings and the like are in every call, so they are heard more than once.
        lines = (english.DATA / "call-talk.txt").read_text("utf-8").splitlines()
        rng = np.random.default_rng(0)
        for _ in range(_CALL_TALK_ROUNDS):
            groups = np.array_split(rng.permutation(lines), len(lines) // _CALL_TALK_LINES)
            texts += ["\n".join(group) for group in groups]
        return texts


def written_words(text: str) -> list[str]:
    """Return the words of any script, in lower case. They keep inner hyphens and apostrophes."""
    text = unicodedata.normalize("NFKC", text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))
    kinds = map(unicodedata.category, text)
    kept = (
        c if kind[0] in "LMN" or c in "'-" else "" if kind == "Cf" else " "
        for c, kind in zip(text, kinds, strict=True)
    )
    return [word for part in "".join(kept).lower().split() if (word := part.strip("'-"))]


@dataclass(frozen=True)
class Dictionary:
    """A language of which only a user's pronouncing dictionary and transcripts are known."""

    phones: tuple[str, ...]
    entries: Mapping[str, Sequence[int]]  # the keys are `written_words`
    counts: Mapping[str, int]  # of each word in the transcripts
    # Words that came later. They stay out of the vocabulary, which topic models depend on.
    added: Mapping[str, Sequence[int]] = field(default_factory=dict)

    @cached_property
    def known(self) -> dict[str, Sequence[int]]:
        return {**self.added, **self.entries}

    def _words(self, text: str) -> list[str]:
        """A word that is not listed is tried in its parts."""
        return [
            part
            for word in written_words(text)
            for part in (
                [word] if word in self.known else word.replace("-", " ").replace("'", " ").split()
            )
        ]

    def pronounce(self, text: str) -> list[tuple[str, tuple[int, ...]]]:
        return [(w, tuple(self.known[w])) for w in self._words(text) if w in self.known]

    def unknown(self, text: str) -> list[str]:
        return [word for word in self._words(text) if word not in self.known]

    def small_talk(self) -> list[str]:
        return []

    @cached_property
    def number_words(self) -> frozenset[str]:
        """The entries that are written in digits, and the words that sound like one."""
        sounds = {tuple(phones) for word, phones in self.known.items() if word.isdigit()}
        return frozenset(w for w, phones in self.known.items() if tuple(phones) in sounds)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The commonest words, with neither word pairs nor meanings."""
        ranked = sorted(self.entries, key=lambda w: (-self.counts.get(w, 0), len(w), w))
        words = ranked[:_MOST_WORDS]
        counts = np.array([0, *(self.counts.get(word, _UNSEEN) for word in words)], np.float32)
        spellings = pad_spellings([self.entries[word] for word in words])
        return Vocabulary(
            words=("", *words),
            spellings=spellings,
            spelt=np.arange(1, len(counts), dtype=np.int32),
            unigram=counts / counts.sum(),
            backoff=np.ones_like(counts),
            pair_starts=np.zeros(len(counts) + 1, np.int32),
            followers=np.zeros(0, np.uint16),
            bigram=np.zeros(0, np.float32),
            meanings=np.zeros((len(counts), 1), np.float32),
            fingerprint=hashlib.sha256(" ".join(words).encode()).hexdigest()[:16],
        )


def find_language(recognizer: Recognizer) -> Language | None:
    """A recogniser may have a `language` of its own. Without, ARPAbet phonemes mean English."""
    usual = English() if recognizer.phones == english.PHONES else None
    return getattr(recognizer, "language", usual)


def language_of(recognizer: Recognizer) -> Language:
    if (language := find_language(recognizer)) is None:
        raise TopicspotError(
            f"the recogniser {recognizer.name} has no dictionary, so it cannot learn from text "
            "or count words; use recordings, and the method extended-smart"
        )
    return language
