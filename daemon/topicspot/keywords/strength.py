"""Predicts from its spelling how well a term will be spotted, and says what weakens it.

Strength is the share of a term's mentions that are found at one false alarm an hour.
"""

from dataclasses import dataclass

import numba
import numpy as np

from topicspot.arrays import Floats, Ints
from topicspot.keywords.fitted import load_fitted
from topicspot.keywords.hearing import Hearing, load_hearing
from topicspot.keywords.terms import Term, spell
from topicspot.recognizer.base import Recognizer
from topicspot.recognizer.english.vocabulary import load_vocabulary
from topicspot.topics.text import speaks_english

WEAK = 0.5
PLAIN_TRAITS = 4  # the first few need no vocabulary
_SHORT = 5  # phonemes, and fewer
_EXTRA_PHONE, _EDGE = 0.05, 0.5  # weights of one within the term, and of the word going on past it
_RIVAL_WORTH_NAMING, _RIVALS_NAMED = 2e-6, 4


@numba.njit(cache=True, fastmath=True)
def likeness_to(phones: Ints, spellings: Ints, mistaken: Floats) -> Floats:
    """Return how readily each spelling, or a part of it, is taken for `phones`."""
    likeness = np.zeros(len(spellings))
    missing = np.ones(len(phones) + 1)
    missing[1:] = np.cumprod(mistaken[0][phones])
    best = np.empty_like(missing)
    for at, spelling in enumerate(spellings):
        best[:] = missing
        for said in spelling:
            if not said:
                break
            likeness[at] = max(likeness[at], best[-1] * _EDGE)
            before, best[0] = best[0], _EDGE
            for j, phone in enumerate(phones):
                paired, before = before * mistaken[said, phone], best[j + 1]
                best[j + 1] = max(paired, before * _EXTRA_PHONE, best[j] * mistaken[0, phone])
        likeness[at] = max(likeness[at], best[-1])
    return likeness


def _sound_alikes(term: Term, hearing: Hearing) -> Floats:
    """Return how often each word of the vocabulary is to be expected as a false alarm."""
    vocabulary = load_vocabulary()
    likeness = likeness_to(np.array(term.phones), vocabulary.spellings, hearing.mistaken)
    by_word = np.zeros(len(vocabulary.words))
    np.maximum.at(by_word, vocabulary.spelt, likeness)
    by_word[[vocabulary.index.get(word.text, 0) for word in term.words]] = 0
    by_word[by_word > 0.99] = 0  # a homophone: the term may be spelt as its phonemes
    return np.asarray(by_word * vocabulary.unigram)


def traits(term: Term, recognizer: Recognizer) -> tuple[Floats, list[str]]:
    """Return what strength is predicted from, and the common words that the term sounds like."""
    hearing, phones = load_hearing(recognizer.profile), list(term.phones)
    clarity = hearing.clarity[phones]
    values = [1 / len(phones), np.log(hearing.toll(phones)), clarity.mean(), clarity.sum() / 10]
    if not speaks_english(recognizer):
        return np.array(values), []
    alikes, vocabulary = _sound_alikes(term, hearing), load_vocabulary()
    rarest = min(vocabulary.unigram[vocabulary.index.get(word.text, -1)] for word in term.words)
    values += [np.log(alikes.sum() + 1e-6), np.log(alikes.max() + 1e-6), np.log(rarest + 1e-5)]
    worst = np.argsort(-alikes)[:_RIVALS_NAMED]
    named = [vocabulary.words[at] for at in worst if alikes[at] > _RIVAL_WORTH_NAMING]
    return np.array(values), named


@dataclass(frozen=True)
class Strength:
    term: str
    phones: str
    strength: float
    sounds_like: list[str]
    guessed: dict[str, str]  # words that are not in the dictionary, with their phonemes

    @property
    def weaknesses(self) -> list[str]:
        n_phones = len(self.phones.split())
        found = [f"it has only {n_phones} phonemes"] if n_phones <= _SHORT else []
        if self.sounds_like:
            found.append(f"it sounds like {', '.join(self.sounds_like)}")
        return found or ["its phonemes are common, or often misheard"]


def strength_of(term: Term, recognizer: Recognizer) -> Strength:
    values, sounds_like = traits(term, recognizer)
    *weights, bias = load_fitted().judge(speaks_english(recognizer)).strength
    strength = round(float(1 / (1 + np.exp(-(values @ weights + bias)))), 3)
    guessed = {w.text: spell(w.pronunciations[0], recognizer) for w in term.words if w.guessed}
    return Strength(term.text, spell(term.phones, recognizer), strength, sounds_like, guessed)
