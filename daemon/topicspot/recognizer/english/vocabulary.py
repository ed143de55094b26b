"""Common words: how each is said, which words it tends to follow, and what it means."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from topicspot.arrays import Floats, Ints
from topicspot.recognizer.english import DATA

VOCABULARY_FILE = DATA / "vocabulary.npz"
LONGEST_WORD = 20  # phonemes
_ADDED_WORD_PROBABILITY = 3e-5


@dataclass(frozen=True)
class Vocabulary:
    """Word 0 stands for a pause, or for a sound that is no known word."""

    words: tuple[str, ...]
    spellings: Ints  # (n_spellings, LONGEST_WORD): phonemes, padded with 0
    spelt: Ints  # (n_spellings,): the word that each spells; a word's usual one is its first
    unigram: Floats  # (n_words,): probabilities
    backoff: Floats  # (n_words,): P(b | a) is backoff[a] * unigram[b] unless the pair is listed
    pair_starts: Ints  # (n_words + 1,): where each word's followers begin in the next two
    followers: Ints
    bigram: Floats
    meanings: Floats  # (n_words, n_dimensions): their sum over a sentence is its embedding
    fingerprint: str

    @cached_property
    def index(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    def extended(self, added: Mapping[str, Sequence[int]]) -> Vocabulary:
        """Return this vocabulary and some new words, given with their phonemes."""
        if not added:
            return self
        count = len(added)
        return replace(
            self,
            words=(*self.words, *added),
            spellings=np.concatenate([self.spellings, pad_spellings(list(added.values()))]),
            spelt=np.concatenate([self.spelt, len(self.words) + np.arange(count, dtype=np.int32)]),
            unigram=np.pad(self.unigram, (0, count), constant_values=_ADDED_WORD_PROBABILITY),
            backoff=np.pad(self.backoff, (0, count), constant_values=1),
            pair_starts=np.pad(self.pair_starts, (0, count), mode="edge"),
            meanings=np.pad(self.meanings, ((0, count), (0, 0))),
        )


def pad_spellings(spellings: Sequence[Sequence[int]]) -> Ints:
    padded = np.zeros((len(spellings), LONGEST_WORD), np.uint8)
    for row, phones in zip(padded, spellings, strict=True):
        row[: len(phones)] = phones[:LONGEST_WORD]
    return padded


@cache
def load_vocabulary() -> Vocabulary:
    with np.load(VOCABULARY_FILE) as stored:
        return Vocabulary(
            words=tuple(stored["words"].tobytes().decode().split("\n")),
            spellings=stored["spellings"],
            spelt=stored["spelt"].astype(np.int32),
            unigram=stored["unigram"],
            backoff=stored["backoff"],
            pair_starts=stored["pair_starts"],
            followers=stored["followers"],
            bigram=np.exp(stored["bigram_cost"] / np.float32(-8)),
            meanings=stored["meanings"] * stored["meaning_scales"][:, None],
            fingerprint=hashlib.sha256(VOCABULARY_FILE.read_bytes()).hexdigest()[:16],
        )
