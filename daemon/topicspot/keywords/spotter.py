"""Spots keywords in a channel's phonemes, and says how sure it is of each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from topicspot.arrays import Floats, Ints
from topicspot.keywords.fitted import load_fitted
from topicspot.keywords.hearing import load_hearing
from topicspot.keywords.matching import AFTER, PAUSE, Paths, advance, build_chains
from topicspot.keywords.rivals import Rivals
from topicspot.keywords.terms import Term
from topicspot.recognizer.base import Heard, Recognizer
from topicspot.topics.text import speaks_english

BEFORE = 10  # rows of context
_LEAST_RATIO = 4.0  # the log likelihood ratio to the phoneme loop that makes a match worth judging
_TOLL_KNEE = (
    18.0  # past this, length tells less: a phrase may differ from what was said in one word
)
_LEAST_SLACK = 1.5  # so that the shortest words can match too
MEASURES = ("score", "normalised", "toll", "length", "perplexity")
WORD_MEASURES = ("odds", "density", "rarest", "phrase", "phrase odds", "phrase toll")


class Hit(NamedTuple):
    term: int
    start: float
    end: float
    confidence: float


def gaps_of(times: Floats, last_end: float = -np.inf) -> Floats:
    """Return the seconds before each row. A step back in time is a break too."""
    gaps = times[:, 0].copy()
    gaps[1:] -= times[:-1, 1]
    gaps[:1] -= last_end
    return np.abs(gaps)


class Keywords:
    """Terms made ready for one recogniser. Shared by all channels, and never changed.

    A term's sensitivity is the exponent on the loop's transitions: above 1 it is found more often,
    rightly and wrongly.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        recognizer: Recognizer,
        sensitivities: Sequence[float] | None = None,
        least_ratio: float = _LEAST_RATIO,
    ) -> None:
        self.terms, self.hearing = tuple(terms), load_hearing(recognizer.profile)
        tolls = np.array([self.hearing.toll(term.phones) for term in terms])
        self._tolls = tolls.clip(max=_TOLL_KNEE) + 6 * np.log((tolls / _TOLL_KNEE).clip(1))
        self._favours = tolls * (np.array(sensitivities or 1.0) - 1)
        self._lengths = [len(term.phones) for term in terms]
        self._rivals = [Rivals(term) for term in terms] if speaks_english(recognizer) else []
        slacks = (tolls + self._favours - least_ratio).clip(_LEAST_SLACK)
        self.chains = build_chains(terms, slacks.tolist(), self.hearing)

    def threshold_for(self, per_hour: float) -> float:
        """Return the confidence that a typical term reaches so often by mistake."""
        return load_fitted().judge(bool(self._rivals)).threshold_for(per_hour)

    def warm_up(self) -> None:
        """Compile every stage now, by hearing the first term perfectly."""
        said = np.eye(len(self.hearing.deletion), dtype=np.float32)[list(self.terms[0].phones)]
        Spotter(self).feed(Heard(said, np.zeros((len(said), 2)), 0.0, True))

    def match(self, rows: Floats, gaps: Floats) -> tuple[Ints, Floats]:
        """Return the matches in finished speech, and their scores."""
        return advance(self.chains, Paths.start(self.chains), rows, gaps, 0, True)

    def measures(self, rows: Floats, gaps: Floats, matches: Ints, scores: Floats) -> Floats:
        """Return MEASURES for each match and, in English, WORD_MEASURES."""
        table = np.empty((len(matches), len(MEASURES) + len(WORD_MEASURES) * bool(self._rivals)))
        for at, (term, first, last, stop, closed) in enumerate(matches.tolist()):
            score, length, end = scores[at], self._lengths[term], last + 1
            perplexity = np.log(rows[first:end].sum() / (end - first))
            values = [score, score / length, self._tolls[term], np.log(length), perplexity]
            if self._rivals:
                begin, rivals = first, self._rivals[term]
                while begin > max(first - BEFORE, 0) and gaps[begin] <= PAUSE:
                    begin -= 1
                window = rows[begin:stop]
                odds, density = rivals.weigh(window, first - begin, end - begin, bool(closed))
                odds, phrase = odds + score + rivals.rest, len(self.terms[term].words) > 1
                values += [odds, np.log1p(density), rivals.rarest]
                values += [phrase, phrase * odds, phrase * self._tolls[term]]
            table[at] = values
        return table

    def confidence(self, rows: Floats, gaps: Floats, matches: Ints, scores: Floats) -> Floats:
        measures, favours = self.measures(rows, gaps, matches, scores), self._favours[matches[:, 0]]
        return load_fitted().judge(bool(self._rivals)).confidence(measures, favours)


class Spotter:
    """One channel's search. It keeps the few rows that a match may yet reach back to."""

    def __init__(self, keywords: Keywords) -> None:
        self._keywords, self._paths = keywords, Paths.start(keywords.chains)
        self._kept = int(keywords.chains.span.max()) + BEFORE + AFTER + 1
        self._rows: Floats = np.zeros((0, len(keywords.hearing.deletion)), np.float32)
        self._times: Floats = np.zeros((0, 2))
        self._done, self._paused = 0, True

    def feed(self, heard: Heard) -> list[Hit]:
        """Return the hits that have settled: a few phonemes after they end, or at a pause."""
        if self._paused and not len(heard.times):
            return []
        keywords, new = self._keywords, self._keywords.hearing.rows(heard.posteriors)
        gaps = gaps_of(heard.times, self._times[-1, 1] if self._done else -np.inf)
        matches, scores = advance(keywords.chains, self._paths, new, gaps, self._done, heard.pause)
        rows, times = np.concatenate([self._rows, new]), np.concatenate([self._times, heard.times])
        self._rows, self._times = rows[-self._kept :], times[-self._kept :]
        self._done, self._paused = self._done + len(new), heard.pause
        if not len(matches):
            return []
        matches[:, 1:4] -= self._done - len(rows)
        sure = keywords.confidence(rows, gaps_of(times), matches, scores)
        starts, ends = times[matches[:, 1:3], (0, 1)].round(2).T.tolist()
        return list(map(Hit, matches[:, 0].tolist(), starts, ends, sure.tolist(), strict=True))
