"""Fits confidence and strength to the spotter's results on a recogniser's profile.

python -m topicspot.keywords.fit [RECOGNIZER]
"""

import json
import sys
from collections import defaultdict
from dataclasses import asdict, dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression

from topicspot.arrays import Bools, Floats, Ints
from topicspot.keywords.fitted import FITTED_FILE, Fitted, Judge
from topicspot.keywords.hearing import Hearing, load_hearing
from topicspot.keywords.spotter import MEASURES, Keywords
from topicspot.keywords.strength import PLAIN_TRAITS, likeness_to, traits
from topicspot.keywords.tally import found_before
from topicspot.keywords.terms import Term, read_term
from topicspot.recognizer.base import DEFAULT_RECOGNIZER, Recognizer, load_recognizer
from topicspot.recognizer.english.pronounce import listed
from topicspot.recognizer.english.vocabulary import load_vocabulary, pad_spellings
from topicspot.recognizer.profile import Profile, load_profile
from topicspot.topics.tokens import Search
from topicspot.topics.tree import build_tree
from topicspot.topics.words import OPENING, count_words

_PHONES_AN_HOUR = 36_000  # of talk
_MENTIONS_AN_HOUR = 2.0
_LEAST_RATIO = 3.5
_KEYWORD_PHONES = 5  # the least in a term that counts towards the rate of false alarms
_LONGEST_PHRASE = 5  # words
_N_PHRASES, _NEAR_MISSES, _ALIKE = 600, 3, 60


class _Speech:
    """A profile's rows, and its words, which are recovered from the phonemes that were said."""

    def __init__(self, profile: Profile) -> None:
        vocabulary, heard = load_vocabulary(), profile.posteriors[:, 0] < 1
        tree = build_tree(vocabulary, {})
        row_of: Ints = np.cumsum(heard) - heard
        self.posteriors = profile.posteriors[heard]
        self.hours = np.count_nonzero(profile.said) / _PHONES_AN_HOUR
        self.gaps = np.zeros(heard.sum() + 1)
        self.words = [""]  # "" is between utterances, or is no word that we know
        self.word_at = np.zeros(heard.sum() + 1, np.int64)
        for begin, end in zip([0, *profile.ends], profile.ends, strict=False):
            self.gaps[row_of[begin]] = np.inf
            places = begin + np.flatnonzero(profile.said[begin:end])
            said = profile.said[places]
            rows = np.eye(self.posteriors.shape[1], dtype=np.float32)[said]
            arcs, shares, _ = count_words(tree, Search(), OPENING, rows, True)
            for word, first, last in arcs[shares > 0.5].tolist():
                text = vocabulary.words[word]
                self.word_at[row_of[places[first]] : row_of[places[last]] + 1] = len(self.words)
                self.words.append(text if tuple(said[first : last + 1]) in listed(text) else "")
            self.words.append("")

    def mentions(self, hearing: Hearing) -> dict[str, list[int]]:
        """Return terms with the places at which each begins.

        They are every word, some phrases, and those phrases with a word changed to one that
        sounds somewhat alike. The last are never said, and teach that near is not enough.
        """
        places, rng = defaultdict(list), np.random.default_rng(0)
        for size in range(1, _LONGEST_PHRASE + 1):
            for at in range(len(self.words) - size):
                if all(words := self.words[at : at + size]):
                    places[" ".join(words)].append(at)
        terms = [text for text in places if " " not in text and len(listed(text)[0]) > 1]
        known, spellings = list(terms), pad_spellings([listed(text)[0] for text in terms])
        for phrase in rng.choice([text for text in places if " " in text], _N_PHRASES).tolist():
            terms.append(phrase)
            words = phrase.split()
            at = int(np.argmax([len(word) + 4 * rng.random() for word in words]))
            likeness = likeness_to(np.array(listed(words[at])[0]), spellings, hearing.mistaken)
            for other in rng.choice(np.argsort(-likeness)[:_ALIKE], _NEAR_MISSES):
                if not _akin(words[at], known[other]):
                    terms.append(" ".join([*words[:at], known[other], *words[at + 1 :]]))
        return {text: places[text] for text in terms}


@dataclass(frozen=True)
class _Result:
    term: Term
    n_mentions: int
    measures: Floats
    right: Bools
    akin: Bools  # a word that sounds the same, another form of it, or one that we do not know


def _akin(a: str, b: str) -> bool:
    if " " in a:
        return False
    stems = a.startswith(b[:-1]) or b.startswith(a[:-1])
    return not b or (min(len(a), len(b)) > 4 and stems) or listed(a)[:1] == listed(b)[:1]


def _spot(
    text: str, places: list[int], speech: _Speech, rows: Floats, recognizer: Recognizer
) -> _Result:
    keywords = Keywords([term := read_term(text, recognizer)], recognizer, None, _LEAST_RATIO)
    matches, scores = keywords.match(rows, speech.gaps)
    middles: Ints = speech.word_at[matches[:, 1:3].sum(1) // 2]
    right = np.isin(middles, np.add.outer(places, np.arange(len(text.split()))))
    kin = {word for word in {speech.words[at] for at in middles} if _akin(text, word)}
    akin = ~right & np.array([speech.words[at] in kin for at in middles], bool)
    measures = keywords.measures(rows, speech.gaps, matches, scores)
    return _Result(term, len(places), measures, right, akin)


def _logistic(values: Floats, truth: Bools, weights: Floats) -> list[float]:
    model = LogisticRegression(solver="newton-cholesky").fit(values, truth, weights)
    return [round(float(weight), 4) for weight in (*model.coef_[0], *model.intercept_)]


def _judge(
    results: list[_Result], all_traits: Floats, hours: float, n_measures: int | None
) -> Judge:
    """Each term counts as if it were said equally often, however common it is in this speech."""
    mentions = _MENTIONS_AN_HOUR * hours
    weights = _logistic(
        np.concatenate([r.measures[~r.akin, :n_measures] for r in results]),
        np.concatenate([r.right[~r.akin] for r in results]),
        np.concatenate(
            [np.where(r.right, mentions / max(r.n_mentions, 1), 1)[~r.akin] for r in results]
        ),
    )
    odds = [r.measures[:, :n_measures] @ weights[:-1] + weights[-1] for r in results]
    typical = [
        at for at, r in enumerate(results) if r.n_mentions and len(r.term.phones) >= _KEYWORD_PHONES
    ]
    wrong = np.concatenate([odds[at][~(results[at].right | results[at].akin)] for at in typical])
    levels = np.arange(-2, 3)
    rates = (wrong[:, None] > levels).sum(0) / (len(typical) * hours)
    found = [found_before(o, r.right, hours) for o, r in zip(odds, results, strict=True)]
    counts = np.array([r.n_mentions for r in results])
    shares, trust = (found / counts.clip(1)).clip(0, 1), np.sqrt(counts.clip(max=9))
    strength = _logistic(
        np.tile(all_traits, (2, 1)),
        np.repeat([True, False], len(results)),
        np.concatenate([shares * trust, (1 - shares) * trust]),
    )
    return Judge(weights, np.polyfit(levels, np.log(rates), 1).round(4).tolist(), strength)


def fit(recognizer: Recognizer) -> Fitted:
    speech = _Speech(load_profile(recognizer.profile))
    hearing = load_hearing(recognizer.profile)
    rows = hearing.rows(speech.posteriors)
    results = [
        _spot(text, places, speech, rows, recognizer)
        for text, places in speech.mentions(hearing).items()
    ]
    table = np.array([traits(result.term, recognizer)[0] for result in results])
    return Fitted(
        _judge(results, table, speech.hours, None),
        _judge(results, table[:, :PLAIN_TRAITS], speech.hours, len(MEASURES)),
    )


if __name__ == "__main__":
    fitted = fit(load_recognizer(sys.argv[1] if sys.argv[1:] else DEFAULT_RECOGNIZER))
    FITTED_FILE.write_text(json.dumps(asdict(fitted), indent=1) + "\n", "utf-8")
