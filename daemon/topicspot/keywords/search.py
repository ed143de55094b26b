"""Finds a term in an index."""

from typing import NamedTuple

import numpy as np

from topicspot.arrays import Floats, Ints
from topicspot.keywords.entries import CELL
from topicspot.keywords.index import Index
from topicspot.keywords.matching import AFTER, longest_span
from topicspot.keywords.scanning import LONGEST, load_hmm, scan_vectors
from topicspot.keywords.spotter import BEFORE, Keywords, gaps_of
from topicspot.keywords.terms import Term

_CELLS, _JUDGED = 1500, 400  # at least; more when many results are wanted
_LEAST_RATIO = 0.0


class Found(NamedTuple):
    path: str
    channel: int
    start: float
    end: float
    score: float


def _best(scores: Floats, count: int) -> Ints:
    """Return the places of the highest scores, ascending."""
    if count >= len(scores):
        return np.arange(len(scores))
    return np.sort(np.argpartition(-scores, count)[:count])


def _found(index: Index, rows: Ints, times: Floats, scores: Floats) -> list[Found]:
    names = (index.channels[at] for at in index.channel_of(rows))
    found = [
        Found(path, channel, start, end, float(score))
        for (path, channel), (start, end), score in zip(
            names, times.round(2).tolist(), scores, strict=True
        )
    ]
    return sorted(found, key=lambda each: -each.score)


def search(index: Index, term: Term, limit: int) -> list[Found]:
    """The discrete HMM picks the places, and the live spotter judges them. The best come first."""
    scores, _ = load_hmm(index.recognizer.profile).scan(index.symbols, term.phones)
    reach = np.arange(-BEFORE - longest_span(len(term.phones)), CELL + AFTER + 1)
    rows = np.unique(np.add.outer(_best(scores, max(_CELLS, 3 * limit)) * CELL, reach))
    rows, posteriors, times = index.read(rows[(rows >= 0) & (rows < len(index.symbols))])
    keywords = Keywords([term], index.recognizer, least_ratio=_LEAST_RATIO)
    heard, gaps = keywords.hearing.rows(posteriors), gaps_of(times)
    gaps[np.diff(rows, prepend=-2) != 1] = np.inf
    matches, scores = keywords.match(heard, gaps)
    judged = _best(scores, max(_JUDGED, 2 * limit))
    sure = keywords.confidence(heard, gaps, matches[judged], scores[judged])
    spans = matches[judged, 1:3]
    return _found(index, rows[spans[:, 0]], times[spans, (0, 1)], sure)[:limit]


def search_by_symbols(index: Index, term: Term, limit: int, vectors: bool) -> list[Found]:
    """Rank by the discrete HMM alone, or by the vector-space model. Starts are estimates."""
    length = len(term.phones)
    if vectors:
        scores, ends = scan_vectors(index.symbols, term.phones, len(index.recognizer.phones))
    else:  # its score is normalised by the term's length
        scores, ends = load_hmm(index.recognizer.profile).scan(index.symbols, term.phones)
        scores = 1 / (1 + np.exp(-scores / min(length, LONGEST)))
    cells = _best(scores, 2 * limit)
    last, scores = cells * CELL + ends[cells], scores[cells]
    first = np.maximum(last - length + 1, index.bounds[index.channel_of(last)])
    twins = np.flatnonzero(first[1:] <= last[:-1])  # one mention, seen from two cells
    rows, _, times = index.read(np.union1d(first, last))
    kept = np.isin(last, rows) & np.isin(first, rows)
    kept[twins + (scores[twins + 1] <= scores[twins])] = False
    spans = np.searchsorted(rows, np.stack([first[kept], last[kept]], 1))
    return _found(index, last[kept], times[spans, (0, 1)], scores[kept])[:limit]
