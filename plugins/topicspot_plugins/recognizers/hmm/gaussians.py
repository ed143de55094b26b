"""Mixtures of Gaussians with full covariances, scored as one matrix product."""

from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np

from topicspot.arrays import Floats


@numba.njit(cache=True, fastmath=True)
def expand(features: Floats) -> Floats:
    """Return each frame's terms: 1, its features, and the lower triangle of their products."""
    n, size = features.shape
    terms = np.empty((n, (size + 1) * (size + 2) // 2), np.float32)
    for t in range(n):
        frame, at = features[t], size + 1
        terms[t, 0] = 1
        for i in range(size):
            terms[t, 1 + i] = value = frame[i]
            products = terms[t, at:]
            for j in range(i + 1):
                products[j] = value * frame[j]
            at += i + 1
    return terms


def moments(sums: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the counts, means and covariances of sets of frames, from sums of their terms."""
    size = int(np.sqrt(2 * sums.shape[-1])) - 1
    averages = sums / sums[..., :1].astype(np.float64).clip(1e-6)
    means, (rows, columns) = averages[..., 1 : size + 1], np.tril_indices(size)
    places = np.empty((size, size), int)
    places[rows, columns] = places[columns, rows] = size + 1 + np.arange(len(rows))
    return sums[..., 0], means, averages[..., places] - means[..., None] * means[..., None, :]


def mix(scores: Floats) -> Floats:
    """Add up the probabilities along axis 1, that of the components. `scores` is overwritten."""
    best = scores.max(1, keepdims=True)
    scores -= best
    shares = np.exp(np.maximum(scores, -30, out=scores), out=scores)
    return np.asarray(np.log(shares.sum(1)) + best[:, 0])


@dataclass(frozen=True)
class Mixtures:
    weights: Floats  # (n_components, n_densities)
    means: Floats  # (n_components, n_densities, size)
    roots: Floats  # (n_components, n_densities, size, size): Cholesky factors of the precisions

    @cached_property
    def precisions(self) -> Floats:
        return self.roots @ self.roots.swapaxes(-1, -2)

    @cached_property
    def log_scales(self) -> Floats:
        """Each Gaussian's score at its own mean."""
        diagonals = np.diagonal(self.roots, axis1=-2, axis2=-1)
        return np.asarray(np.log(diagonals / np.float32(np.sqrt(2 * np.pi))).sum(-1))

    @cached_property
    def coefficients(self) -> Floats:
        """What each of `expand`'s terms adds to a weighted Gaussian's score, on the last axis."""
        rows, columns = np.tril_indices(self.means.shape[-1])
        linear = (self.precisions @ self.means[..., None])[..., 0]
        constant = np.log(self.weights) + self.log_scales - (linear * self.means).sum(-1) / 2
        quadratic = self.precisions[..., rows, columns] * np.where(rows == columns, -0.5, -1)
        parts = np.concatenate([constant[..., None], linear, quadratic], -1)
        return np.ascontiguousarray(parts, np.float32)


def component_scores(terms: Floats, coefficients: Floats) -> Floats:
    """Return (n_frames, n_components, n_densities)."""
    flat = coefficients.reshape(-1, coefficients.shape[-1])
    return (terms @ flat.T).reshape(len(terms), *coefficients.shape[:2])
