"""Groups the speakers, and adapts the mixtures' means and weights to each group."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from topicspot.arrays import Floats, Ints
from topicspot_plugins.recognizers.hmm.gaussians import expand
from topicspot_plugins.recognizers.hmm.model import Clusters, Model
from topicspot_plugins.recognizers.hmm.training.alignment import by_frame
from topicspot_plugins.recognizers.hmm.training.corpus import Utterance
from topicspot_plugins.recognizers.hmm.training.estimation import (
    all_features,
    groups,
    shares_of,
    sums_by,
)

N_CLUSTERS = 8
_RELEVANCE = 20.0  # frames that the common model counts for in MAP adaptation


def _cluster(model: Model, utterances: Sequence[Utterance], features: Floats) -> Ints:
    """Return each frame's cluster. A speaker is the MAP shifts of all the phonemes' means."""
    names = [utterance.speaker for utterance in utterances]
    if len(set(names)) < N_CLUSTERS:
        names = list(map(str, range(len(names))))
    speakers = np.unique(names, return_inverse=True)[1].repeat([u.n_frames for u in utterances])
    mixtures, n_phones = model.mixtures, len(model.densities)
    n_speakers = int(speakers.max()) + 1
    centres = (mixtures.weights[..., None] * mixtures.means).sum(0)
    offsets = features - centres[by_frame(model.densities, utterances)]
    phones = np.concatenate([u.phones.repeat(u.lengths.sum(1)) for u in utterances])
    cells, n_cells = speakers * n_phones + phones, n_speakers * n_phones
    counts = np.bincount(cells, minlength=n_cells)[:, None]
    shifts = sums_by(cells, n_cells, offsets / offsets.std(0)) / (counts + _RELEVANCE)
    vectors = shifts.reshape(n_speakers, -1)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)  # or long speakers would stand apart
    quantiser = KMeans(min(N_CLUSTERS, n_speakers), n_init=2, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        quantiser.fit(vectors, sample_weight=np.bincount(speakers))
    return np.asarray(quantiser.labels_[speakers])


def fit_clusters(model: Model, utterances: Sequence[Utterance]) -> Clusters:
    mixtures, features = model.mixtures, all_features(utterances, model.projection)
    clusters, size = _cluster(model, utterances, features), features.shape[1]
    sums = np.zeros((clusters.max() + 1, *mixtures.weights.shape, 1 + size), np.float32)
    for density, rows in enumerate(groups(by_frame(model.densities, utterances), sums.shape[2])):
        terms = expand(features[rows])
        shares = shares_of(terms, mixtures.coefficients[:, density])
        for cluster, own in enumerate(groups(clusters[rows], len(sums))):
            sums[cluster, :, density] = shares[:, own] @ terms[own, : 1 + size]
    counts = sums[..., :1]
    weights = counts[..., 0] + _RELEVANCE * mixtures.weights
    shifts = (sums[..., 1:] - counts * mixtures.means) / (counts + _RELEVANCE)
    return Clusters((weights / weights.sum(1, keepdims=True)).clip(1e-4), shifts)
