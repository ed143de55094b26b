"""The model as hmmlearn's, to inspect or to check the decoder against. It has no durations."""

import numpy as np
from hmmlearn.hmm import GMMHMM

from topicspot.arrays import Floats, Ints
from topicspot_plugins.recognizers.hmm.loop import build_loop
from topicspot_plugins.recognizers.hmm.model import N_STATES, Model

_FAR = 1e4


def _with_exit(model: Model, densities: Ints, start: Floats, moves: Floats) -> GMMHMM:
    """hmmlearn's rows must sum to 1, so a last state takes the rest. No real frame fits it."""
    mixtures, chosen = model.mixtures, np.append(densities, 0)
    hmm = GMMHMM(len(chosen), len(mixtures.weights), covariance_type="full", init_params="")
    hmm.startprob_ = np.append(start / start.sum(), 0)
    hmm.transmat_ = np.pad(moves, (0, 1))
    hmm.transmat_[:, -1] = (1 - hmm.transmat_.sum(1)).clip(0)
    weights = mixtures.weights.T[chosen].astype(float)
    hmm.weights_ = weights / weights.sum(1, keepdims=True)
    hmm.means_ = mixtures.means.swapaxes(0, 1)[chosen].astype(float)
    hmm.means_[-1] = _FAR
    inverse = np.linalg.inv(mixtures.roots.swapaxes(0, 1)[chosen].astype(float))
    hmm.covars_ = inverse.swapaxes(-1, -2) @ inverse
    return hmm


def phoneme_hmm(model: Model, phone: str, before: str = "sil", after: str = "sil") -> GMMHMM:
    """Return one phoneme between two neighbours: three states, and the exit."""
    own, left, right = map(model.language.phones.index, (phone, before, after))
    moves = np.zeros((N_STATES, N_STATES))
    for state in range(N_STATES):
        moves[state, state:] = model.moves[own, state, : N_STATES - state]
    densities = model.densities[own, range(N_STATES), (left, left, right)]
    return _with_exit(model, densities, np.eye(N_STATES)[0], moves)


def loop_hmm(model: Model) -> GMMHMM:
    """Return the whole loop. Its states are the nodes of `build_loop`, and the exit."""
    loop = build_loop(model)
    n_nodes = len(loop.phone)
    moves = np.zeros((n_nodes, n_nodes))
    targets = np.repeat(np.arange(n_nodes), np.diff(loop.first_arc))
    moves[loop.source % n_nodes, targets] = np.exp(loop.score.astype(float))
    # Every path takes as many steps, so one factor on all of them changes no decision.
    moves /= moves.sum(1).max()
    return _with_exit(model, loop.density, np.exp(loop.start.astype(float)), moves)
