"""A trained model. Phoneme 0 is silence, which has an HMM like any other."""

from dataclasses import dataclass
from typing import NamedTuple

from topicspot.arrays import Floats, Ints
from topicspot.recognizer.language import Language
from topicspot_plugins.recognizers.hmm.gaussians import Mixtures

N_STATES = 3
STAY, NEXT, SKIP = range(3)


class Weights(NamedTuple):
    """How much each kind of knowledge counts against the frames' scores."""

    grammar: float = 3.0
    duration: float = 0.0
    bonus: float = 0.0  # for each phoneme
    sharpness: float = 0.5  # of the posteriors


@dataclass(frozen=True)
class Clusters:
    """The mixtures' weights and means again, for each cluster of speakers."""

    weights: Floats  # (n_clusters, n_components, n_densities)
    shifts: Floats  # (n_clusters, n_components, n_densities, size): from the common means


@dataclass(frozen=True)
class Model:
    language: Language
    projection: Floats  # (N_SPLICED, size): from cepstra to features
    mixtures: Mixtures
    # (n_phones, N_STATES, n_phones): the density of a phoneme's state, given a neighbour. That is
    # the phoneme before for the first two states, and the one after for the last.
    densities: Ints
    moves: Floats  # (n_phones, N_STATES, 3): probabilities of STAY, NEXT and SKIP
    grammar: Floats  # (n_phones, n_phones): P(column | row); without a bigram, each row is priors
    durations: Floats  # (n_phones, 2): the shape and scale of a gamma distribution, in frames
    weights: Weights
    clusters: Clusters | None = None
