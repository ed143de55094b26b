"""What a recogniser's rows say about the phonemes that were spoken, learnt from its profile."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from topicspot.arrays import Floats
from topicspot.recognizer.profile import load_profile

_FLATTENING = 0.9  # calls are harder than the speech from which a recogniser learnt to be sure
_MISHEARD = 0.01  # the share of each belief that goes to the phonemes that it is confused with
_DELETION_WEIGHT = 0.3
_LOOP_WEIGHT = 0.7


@dataclass(frozen=True)
class Hearing:
    mixing: Floats  # [heard, said]; each row sums to 1
    deletion: Floats  # (n_phones,): the log chance that a phoneme leaves no row
    loop: Floats  # [before, after]: log chances in the free phoneme loop; row 0 is the start
    clarity: Floats  # (n_phones,): the mean log belief in a phoneme when it is said
    mistaken: Floats  # [said, heard]: how readily, as a share of its being heard when it is said

    def rows(self, posteriors: Floats) -> Floats:
        """Return how likely each phoneme is, as a share of the free loop's choice in that row."""
        rows = posteriors.astype(np.float32) ** np.float32(_FLATTENING)
        rows = rows @ self.mixing  # in double precision, so that the batch's size cannot show
        return np.asarray(rows / rows.max(1, keepdims=True), np.float32)

    def toll(self, phones: Sequence[int]) -> float:
        """Return what the free loop pays for its transitions through `phones`. Keywords go free."""
        return -_LOOP_WEIGHT * float(self.loop[[0, *phones[:-1]], phones].sum())


@cache
def load_hearing(profile_path: Path) -> Hearing:
    profile = load_profile(profile_path)
    n_phones, heard = profile.posteriors.shape[1], profile.posteriors[:, 0] < 1
    confused = np.full((n_phones, n_phones), 0.3)
    np.add.at(confused.T, profile.said[heard], profile.posteriors[heard])
    mistaken = (confused / confused.sum(0)).T
    mistaken[0] = confused[:, 0] / confused.sum(1)
    mistaken = np.minimum(mistaken / mistaken.diagonal().clip(0.01), 1)
    np.fill_diagonal(mistaken, 1)
    np.fill_diagonal(confused, 0)
    beliefs = np.log(profile.posteriors[np.arange(len(heard)), profile.said] + 0.01)
    mixing = (1 - _MISHEARD) * np.eye(n_phones) + _MISHEARD * confused / confused.sum(1)[:, None]
    missed, times_said = (
        np.bincount(said, minlength=n_phones) for said in (profile.said[~heard], profile.said)
    )
    said, pairs = profile.said[profile.said > 0], np.full((n_phones, n_phones), 0.5)
    np.add.at(pairs, (said[:-1], said[1:]), 1)
    pairs[0] = pairs.sum(0)
    return Hearing(
        mixing,
        np.log(_DELETION_WEIGHT * (missed + 1) / (times_said + 10)).astype(np.float32),
        np.log(pairs / pairs.sum(1, keepdims=True)),
        (np.bincount(profile.said, beliefs, n_phones) + beliefs.mean()) / (times_said + 1),
        np.ascontiguousarray(mistaken),
    )
