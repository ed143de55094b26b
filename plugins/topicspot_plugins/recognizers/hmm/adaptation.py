"""Follows a speaker by interpolating the models of the speaker clusters that fit best."""

import numpy as np

from topicspot.arrays import Floats, Ints
from topicspot_plugins.recognizers.hmm.gaussians import Mixtures, mix
from topicspot_plugins.recognizers.hmm.model import Clusters

N_INTERPOLATED = 4


def interpolation_weights(fits: Floats) -> Floats:
    """Weigh the best clusters by how far their log-likelihoods are above the worst cluster's."""
    weights = fits - fits.min() + 1e-9
    weights[np.argsort(fits)[:-N_INTERPOLATED]] = 0
    return np.asarray(weights / weights.sum(), np.float32)


class Adapter:
    """Shifting a mean changes only the constant and linear terms of a Gaussian's score."""

    def __init__(self, mixtures: Mixtures, clusters: Clusters) -> None:
        self._common = mixtures.coefficients
        self._ratios = clusters.weights / mixtures.weights
        # All of these are (n_clusters, n_components, n_densities, ...).
        self._pulls = (mixtures.precisions @ clusters.shifts[..., None])[..., 0]
        self._offsets = -(self._pulls * mixtures.means).sum(-1)
        self._overlaps = np.einsum("jmdx,kmdx->jkmd", self._pulls, clusters.shifts) / 2
        own = np.einsum("kkmd->kmd", self._overlaps)
        self._constants = np.log(self._ratios) + self._offsets - own

    def fits(self, terms: Floats, densities: Ints) -> Floats:
        """Return each cluster's log-likelihood of frames that are aligned with `densities`."""
        features = terms[:, 1 : 1 + self._pulls.shape[-1]]
        scores = np.einsum("kmtx,tx->kmt", self._pulls[:, :, densities], features)
        scores += np.einsum("mtx,tx->mt", self._common[:, densities], terms)
        return np.asarray(mix(scores + self._constants[:, :, densities]).sum(1, dtype=np.float64))

    def change(self, features: Floats, weights: Floats) -> Floats:
        """Return what interpolating adds to the components' scores."""
        pulls = np.tensordot(weights, self._pulls, 1)
        constants = np.log(np.tensordot(weights, self._ratios, 1))
        constants += np.tensordot(weights, self._offsets, 1)
        constants -= np.tensordot(np.outer(weights, weights), self._overlaps, 2)
        linear = features @ pulls.reshape(-1, pulls.shape[-1]).T
        return np.asarray(linear.reshape(len(features), *constants.shape) + constants)
