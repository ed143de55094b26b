"""The thesis's model, and the improvements that are tried on it, in their order."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from topicspot.recognizer.language import Language
from topicspot_plugins.recognizers.hmm.features import delta_projection
from topicspot_plugins.recognizers.hmm.model import N_STATES, Model, Weights
from topicspot_plugins.recognizers.hmm.training import estimation
from topicspot_plugins.recognizers.hmm.training.alignment import by_frame, realign
from topicspot_plugins.recognizers.hmm.training.clusters import fit_clusters
from topicspot_plugins.recognizers.hmm.training.contexts import grow_trees
from topicspot_plugins.recognizers.hmm.training.corpus import Utterance, first_minutes

Speech = Sequence[Utterance]
_START_MINUTES, _LDA_MINUTES = 40, 180
_MOST_ROUNDS, _CONVERGED = 20, 5e-4
_FIRST_MOVES = np.array([[0.6, 0.35, 0.05], [0.6, 0.4, 0], [0.6, 0.4, 0]], np.float32)
_LDA_SIZE = 40
_MOST_COMPONENTS, _MOST_GAUSSIANS, _MOST_LEAVES = 8, 2400, 600
_FRAMES_A_GAUSSIAN, _FRAMES_A_LEAF = 300, 1000


def _n_frames(speech: Speech) -> int:
    return sum(utterance.n_frames for utterance in speech)


def _refit(model: Model, speech: Speech, n_components: int = 0) -> Model:
    """Estimate the densities and the moves again. Left out, the number of components stays."""
    mixtures = estimation.fit_mixtures(
        estimation.all_features(speech, model.projection),
        by_frame(model.densities, speech),
        int(model.densities.max()) + 1,
        n_components or len(model.mixtures.weights),
    )
    moves = estimation.fit_moves(speech, len(model.densities))
    return replace(model, mixtures=mixtures, moves=moves)


def _affordable(speech: Speech, n_densities: int) -> int:
    """Return as many components as the speech can train, and a call can pay for."""
    most = min(_n_frames(speech) / _FRAMES_A_GAUSSIAN, _MOST_GAUSSIANS) / n_densities
    return int(2 ** np.floor(np.log2(np.clip(most, 1, _MOST_COMPONENTS))))


def thesis_model(language: Language, speech: Speech) -> Model:
    """Viterbi training of one Gaussian a state, on a part of the speech and then on all of it."""
    n_phones, start = len(language.phones), first_minutes(speech, _START_MINUTES)
    states = np.arange(n_phones * N_STATES, dtype=np.int32)
    densities = states.repeat(n_phones).reshape(n_phones, N_STATES, n_phones)
    projection = delta_projection()
    projection /= estimation.all_features(start, projection).std(0) + 1e-6
    features = estimation.all_features(start, projection)
    model = Model(
        language,
        projection,
        estimation.fit_mixtures(features, by_frame(densities, start), len(states), 1),
        densities,
        np.tile(_FIRST_MOVES, (n_phones, 1, 1)),
        estimation.fit_grammar(start, n_phones, bigram=False),
        estimation.fit_durations(start, n_phones),
        Weights(),
    )
    last = -np.inf
    for _ in range(_MOST_ROUNDS):
        score = realign(model, start)
        model = _refit(model, start)
        if score - last < _CONVERGED * abs(score):
            break
        last = score
    realign(model, speech)
    grammar = estimation.fit_grammar(speech, n_phones, bigram=False)
    return replace(_refit(model, speech), grammar=grammar)


def add_mixtures(model: Model, speech: Speech) -> Model:
    return _refit(model, speech, max(_affordable(speech, model.mixtures.weights.shape[1]), 2))


def add_lda(model: Model, speech: Speech) -> Model:
    part = first_minutes(speech, _LDA_MINUTES)
    model = _refit(replace(model, projection=estimation.fit_lda(model, part, _LDA_SIZE)), part)
    realign(model, speech)
    return _refit(model, speech)


def add_durations(model: Model, speech: Speech) -> Model:
    durations = estimation.fit_durations(speech, len(model.densities))
    return replace(model, durations=durations, weights=model.weights._replace(duration=1.0))


def add_bigram(model: Model, speech: Speech) -> Model:
    return replace(model, grammar=estimation.fit_grammar(speech, len(model.densities), bigram=True))


def add_contexts(model: Model, speech: Speech) -> Model:
    densities = grow_trees(model, speech, min(_n_frames(speech) // _FRAMES_A_LEAF, _MOST_LEAVES))
    model = _refit(replace(model, densities=densities), speech, 1)
    realign(model, speech)
    return _refit(model, speech, _affordable(speech, int(densities.max()) + 1))


def add_adaptation(model: Model, speech: Speech) -> Model:
    return replace(model, clusters=fit_clusters(model, speech))


IMPROVEMENTS: dict[str, Callable[[Model, Speech], Model]] = {
    "mixtures": add_mixtures,
    "LDA": add_lda,
    "durations": add_durations,
    "bigram": add_bigram,
    "contexts": add_contexts,
    "adaptation": add_adaptation,
}
