"""A recogniser's errors, measured on speech that it was not trained on.

The profile gives the confusion matrix, lets text be "heard" as the recogniser would hear it, and
holds the speech itself as phonemes, as an example of talk about nothing in particular.
"""

import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numba
import numpy as np

from topicspot.arrays import Floats, Ints
from topicspot.errors import TopicspotError
from topicspot.output import replacing

_KEPT_PER_ROW = 5
_RUN = 0.75  # chance that the next phoneme is heard as well or as badly as this one


@numba.njit(cache=True)
def align(posteriors: Floats, said: Ints) -> Ints:
    """Return the cheapest edit as pairs (row, position in `said`); -1 where one has no partner."""
    n, m = len(posteriors), len(said)
    cost = np.zeros((n + 1, m + 1), np.float32)
    move = np.zeros((n + 1, m + 1), np.int8)
    cost[0], move[0] = np.arange(m + 1), 2
    for i in range(1, n + 1):
        extra = 1 - posteriors[i - 1, 0]
        cost[i, 0], move[i, 0] = cost[i - 1, 0] + extra, 1
        for j in range(1, m + 1):
            paired = cost[i - 1, j - 1] + 1 - posteriors[i - 1, said[j - 1]]
            cost[i, j] = paired
            for kind, other in ((1, cost[i - 1, j] + extra), (2, cost[i, j - 1] + 1)):
                if other < cost[i, j]:
                    cost[i, j], move[i, j] = other, kind
    pairs = np.empty((n + m, 2), np.int64)
    at = n + m
    while n or m:
        kind, at = move[n, m], at - 1
        n, m = n - (kind != 2), m - (kind != 1)
        pairs[at, 0], pairs[at, 1] = (n if kind != 2 else -1), (m if kind != 1 else -1)
    return pairs[at:]


@dataclass(frozen=True)
class Profile:
    """Utterances end to end, with one row for each phoneme that was said, heard or both."""

    posteriors: Floats  # (n, n_phones); a missed phoneme has all its weight in column 0
    said: Ints  # (n,): 0 where nothing was said
    ends: Ints  # (n_utterances,)

    @classmethod
    def measure(cls, utterances: Sequence[tuple[Floats, Ints]]) -> Profile:
        """Build a profile from what was heard and what was said in each utterance."""
        rows, truths = [], []
        for posteriors, said in utterances:
            pairs = align(posteriors, said)
            missed = np.eye(1, posteriors.shape[1], dtype=np.float32)
            rows.append(np.concatenate([posteriors, missed])[pairs[:, 0]])
            truths.append(np.append(said, 0)[pairs[:, 1]])
        return cls(np.concatenate(rows), np.concatenate(truths), np.cumsum(list(map(len, rows))))

    def save(self, path: Path) -> None:
        top = np.argsort(-self.posteriors)[:, :_KEPT_PER_ROW]
        roots = np.sqrt(np.take_along_axis(self.posteriors, top, 1))
        with replacing(path) as file:
            np.savez_compressed(
                file,
                n_phones=self.posteriors.shape[1],
                top=top.T.astype(np.uint8),
                roots=np.round(255 * roots.T).astype(np.uint8),
                said=self.said.astype(np.uint8),
                ends=self.ends,
            )

    @property
    def error(self) -> float:
        """Substitutions, insertions and deletions, as a share of the phonemes said."""
        return float((self.posteriors.argmax(1) != self.said).sum() / (self.said > 0).sum())

    @cached_property
    def confusion(self) -> Floats:
        """Counts of [heard, said], with one added to each. Index 0 is nothing."""
        counts = np.ones((self.posteriors.shape[1],) * 2, np.float32)
        np.add.at(counts, (self.posteriors.argmax(1), self.said), 1)
        return counts

    def utterances(self) -> list[Floats]:
        return [rows[rows[:, 0] < 1] for rows in np.split(self.posteriors, self.ends[:-1])]

    @cached_property
    def _by_phone(self) -> tuple[Ints, Ints, Ints]:
        """Return the rows sorted by phoneme and then by how well their neighbours were heard,
        where each phoneme begins among them, and how many insertions follow each row."""
        spoken = np.flatnonzero(self.said)
        right = self.posteriors[spoken, self.said[spoken]]
        order = np.lexsort((np.convolve(right, np.hanning(7), "same"), self.said[spoken]))
        bounds = np.searchsorted(self.said[spoken][order], np.arange(self.posteriors.shape[1] + 1))
        return spoken[order], bounds, np.diff(spoken, append=len(self.said))[order] - 1

    def simulate(self, said: Ints, rng: np.random.Generator) -> Floats:
        """Return posteriors for `said`, put together from real ones. Errors come in runs."""
        rows, bounds, n_inserted = self._by_phone
        said = said[bounds[said + 1] > bounds[said]]
        clarity = rng.random(len(said) + 1)[np.cumsum(rng.random(len(said)) > _RUN)]
        clarity = np.abs(1 - np.abs(1 - clarity - rng.normal(0, 0.03, len(said)))) * 0.999999
        chosen = bounds[said] + (clarity * (bounds[said + 1] - bounds[said])).astype(int)
        lengths = 1 + n_inserted[chosen].clip(0, 2)
        within = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        posteriors = self.posteriors[np.repeat(rows[chosen], lengths) + within]
        return np.asarray(posteriors[posteriors[:, 0] < 1])


def _read_profile(path: Path) -> Profile:
    with np.load(path) as stored:
        shares = stored["roots"].T.astype(np.float32) ** 2
        posteriors = np.zeros((len(shares), int(stored["n_phones"])), np.float32)
        np.put_along_axis(posteriors, stored["top"].T, shares / shares.sum(1, keepdims=True), 1)
        return Profile(posteriors, stored["said"].astype(np.int64), stored["ends"])


@cache
def load_profile(path: Path) -> Profile:
    try:
        return _read_profile(path)
    except OSError as error:
        raise TopicspotError(f"cannot read {path}: {error.strerror or error}") from None
    except zipfile.BadZipFile, zlib.error, EOFError, ValueError, LookupError, TypeError:
        raise TopicspotError(f"cannot read {path}: it is damaged") from None
