"""Estimates each part of a model from aligned utterances."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy.linalg
import scipy.sparse

from topicspot.arrays import Floats, Ints
from topicspot_plugins.recognizers.hmm.features import N_SPLICED, splice
from topicspot_plugins.recognizers.hmm.gaussians import Mixtures, expand, moments
from topicspot_plugins.recognizers.hmm.model import N_STATES, Model
from topicspot_plugins.recognizers.hmm.training.alignment import by_frame
from topicspot_plugins.recognizers.hmm.training.corpus import Utterance

SMOOTHING = 60.0  # frames of a broader covariance that are added to each Gaussian's
_MOST_FRAMES = 4000  # for each Gaussian
_ROUNDS = 4  # of EM after each split
_BLOCK = 50  # utterances


def all_features(utterances: Sequence[Utterance], projection: Floats) -> Floats:
    return np.concatenate([utterance.features(projection) for utterance in utterances])


def groups(labels: Ints, n_groups: int) -> list[Ints]:
    """Return the places at which each label occurs."""
    ends = np.cumsum(np.bincount(labels, minlength=n_groups))
    return np.split(np.argsort(labels, kind="stable"), ends[:-1])


def sums_by(labels: Ints, n_groups: int, values: Floats) -> Floats:
    ones, places = np.ones(len(labels), np.float32), np.arange(len(labels))
    members = scipy.sparse.csr_array((ones, (labels, places)), (n_groups, len(labels)))
    return np.asarray(members @ values)


def smoothed(counts: Floats, covariances: Floats, broader: Floats) -> Floats:
    share = (counts / (counts + SMOOTHING))[..., None, None]
    return np.asarray(share * covariances + (1 - share) * broader)


def shares_of(terms: Floats, coefficients: Floats) -> Floats:
    """Return how much of each frame belongs to each component of one density: (n_components, n)."""
    scores = coefficients @ terms.T
    shares = np.exp((scores - scores.max(0)).clip(-30))
    return np.asarray(shares / shares.sum(0))


def _maximise(sums: Floats, broader: Floats) -> Mixtures:
    counts, means, covariances = moments(sums)
    roots = np.linalg.cholesky(np.linalg.inv(smoothed(counts, covariances, broader)))
    return Mixtures((counts + 1) / (counts + 1).sum(), means, roots)


def _fit_density(frames: Floats, n_components: int, broadest: Floats) -> Mixtures:
    """Split every Gaussian along its longest axis, until there are enough."""
    terms = expand(frames)
    shares = np.ones((1, len(frames)), np.float32)
    count, _, covariance = moments(shares @ terms)
    fitted, broader = _maximise(shares @ terms, broadest), smoothed(count, covariance, broadest)
    while len(shares) < n_components:
        axes = np.linalg.eigh(fitted.precisions)[1][..., 0]
        above = axes @ frames.T > (axes * fitted.means).sum(1, keepdims=True)
        shares = np.concatenate([shares * above, shares * ~above])
        for _ in range(_ROUNDS):
            fitted = _maximise(shares @ terms, broader)
            shares = shares_of(terms, fitted.coefficients)
    return fitted


def fit_mixtures(
    features: Floats, densities: Ints, n_densities: int, n_components: int
) -> Mixtures:
    """`densities` has each frame's density. `n_components` is a power of two."""
    spread = features[:: len(features) // 100_000 + 1].var(0)
    broadest, most = np.diag(spread / 2 + 1e-6), _MOST_FRAMES * n_components
    each = [
        _fit_density(features[rows[:: len(rows) // most + 1]], n_components, broadest)
        for rows in groups(densities, n_densities)
    ]
    parts = zip(*((one.weights, one.means, one.roots) for one in each), strict=True)
    return Mixtures(*(np.stack(part, 1).astype(np.float32) for part in parts))


def _segments(utterances: Sequence[Utterance]) -> tuple[Ints, Ints]:
    phones = np.concatenate([utterance.phones for utterance in utterances])
    return phones, np.concatenate([utterance.lengths for utterance in utterances])


def fit_moves(utterances: Sequence[Utterance], n_phones: int) -> Floats:
    phones, lengths = _segments(utterances)
    visited = lengths > 0
    skips = np.outer(~visited[:, 1], np.eye(N_STATES, dtype=bool)[0])
    counts = np.zeros((n_phones, N_STATES, 3), np.float32)
    counts[:, :, :2] = counts[:, 0] = 1
    np.add.at(counts, phones, np.stack([lengths - visited, visited & ~skips, skips], -1))
    return np.asarray(counts / counts.sum(-1, keepdims=True))


def fit_grammar(utterances: Sequence[Utterance], n_phones: int, bigram: bool) -> Floats:
    """The bigram backs off to the priors as Witten and Bell do."""
    phones, _ = _segments(utterances)
    priors = (np.bincount(phones, minlength=n_phones) + 0.01) / (len(phones) + 0.01 * n_phones)
    counts = np.zeros((n_phones, n_phones))
    np.add.at(counts, (phones[:-1], phones[1:]), bigram)
    counts += (counts > 0).sum(1, keepdims=True).clip(1) * priors
    return np.asarray(counts / counts.sum(1, keepdims=True), np.float32)


def fit_durations(utterances: Sequence[Utterance], n_phones: int) -> Floats:
    """Match each phoneme's mean and variance. Two made-up lengths keep a rare one's broad."""
    phones, lengths = _segments(utterances)
    frames = [np.append(lengths[rows].sum(1), (3, 15)) for rows in groups(phones, n_phones)]
    return np.array([(f.mean() ** 2 / f.var(), f.var() / f.mean()) for f in frames], np.float32)


def blocks(utterances: Sequence[Utterance]) -> Iterator[Sequence[Utterance]]:
    return (utterances[at : at + _BLOCK] for at in range(0, len(utterances), _BLOCK))


def fit_lda(model: Model, utterances: Sequence[Utterance], size: int) -> Floats:
    """Return the projection that best tells the Gaussians apart, each being a class of its own."""
    n_components, n_densities = model.mixtures.weights.shape
    features = all_features(utterances, model.projection)
    classes = by_frame(model.densities, utterances)
    for density, rows in enumerate(groups(classes, n_densities)):
        shares = shares_of(expand(features[rows]), model.mixtures.coefficients[:, density])
        classes[rows] += n_densities * shares.argmax(0)
    n_classes, at = n_components * n_densities, 0
    sums, scatter = np.zeros((n_classes, N_SPLICED)), np.zeros((N_SPLICED, N_SPLICED))
    for block in blocks(utterances):
        spliced = np.concatenate([splice(utterance.cepstra) for utterance in block])
        sums += sums_by(classes[at : (at := at + len(spliced))], n_classes, spliced)
        scatter += spliced.T @ spliced
    explained = sums.T @ (sums / np.bincount(classes, minlength=n_classes).clip(1)[:, None])
    between = explained - np.outer(sums.sum(0), sums.sum(0)) / at
    within = (scatter - explained) / at + 1e-6 * np.eye(N_SPLICED)
    axes = scipy.linalg.eigh(between / at, within)[1]
    return np.ascontiguousarray(axes[:, : -size - 1 : -1], np.float32)
