"""The phoneme loop: every phoneme's HMM, in every context, joined into one graph."""

from collections import defaultdict
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from topicspot.arrays import Bools, Floats, Ints
from topicspot_plugins.recognizers.hmm.model import NEXT, SKIP, STAY, Model

LONGEST = 60  # frames; longer phonemes are scored as this long


class Loop(NamedTuple):
    """A node is one state of a phoneme in some contexts. Arcs are listed under their targets."""

    phone: Ints  # (n_nodes,)
    density: Ints  # (n_nodes,)
    start: Floats  # (n_nodes,): the score of beginning there
    final: Bools  # (n_nodes,): a phoneme may end there
    first_arc: Ints  # (n_nodes + 1,)
    source: Ints  # (n_arcs,): a node, plus n_nodes if the arc leaves that node's phoneme
    score: Floats  # (n_arcs,)
    follows: Floats  # (n_phones, n_phones): the score of one phoneme after another
    lasts: Floats  # (n_phones, LONGEST + 1): the score of lasting so many frames


def _duration_scores(model: Model) -> Floats:
    shape, scale = model.durations.T[..., None]
    frames = np.arange(LONGEST + 1).clip(1)
    scores = (shape - 1) * np.log(frames) - frames / scale - gammaln(shape) - shape * np.log(scale)
    scores -= scores.max(1, keepdims=True)
    scores[0] = 0  # a silence may be of any length
    return np.asarray(model.weights.duration * scores, np.float32)


def build_loop(model: Model) -> Loop:
    moves, phones = np.log(model.moves.clip(1e-30)).tolist(), range(len(model.densities))
    follows = (model.weights.grammar * np.log(model.grammar) + model.weights.bonus).tolist()
    # A node is (phoneme, state, density). A first state adds the density that it leads to.
    firsts, middles, lasts = [], [], []
    for phone, (first, middle, last) in enumerate(model.densities.tolist()):
        firsts.append([(phone, 0, own, then) for own, then in zip(first, middle, strict=True)])
        middles.append([(phone, 1, own, own) for own in middle])
        lasts.append([(phone, 2, own, own) for own in last])
    nodes = sorted({node for kind in (firsts, middles, lasts) for row in kind for node in row})
    index, n_nodes = {node: at for at, node in enumerate(nodes)}, len(nodes)
    arcs: dict[int, dict[int, float]] = defaultdict(dict)
    for at, (phone, state, _, then) in enumerate(nodes):
        arcs[at][at] = moves[phone][state][STAY]
        if state == 0:
            arcs[index[phone, 1, then, then]][at] = moves[phone][0][NEXT]
        for end in set(lasts[phone]) if state < 2 else ():
            arcs[index[end]][at] = moves[phone][state][NEXT if state else SKIP]
    for before, after in product(phones, phones):
        score = moves[before][2][NEXT] + follows[before][after]
        arcs[index[firsts[after][before]]][n_nodes + index[lasts[before][after]]] = score
    start = np.full(n_nodes, -1e30, np.float32)
    start[[index[firsts[phone][0]] for phone in phones]] = follows[0]
    listed = [arc for at in range(n_nodes) for arc in sorted(arcs[at].items())]
    columns = np.array(nodes, np.uint32).T.copy()
    return Loop(
        phone=columns[0],
        density=columns[2],
        start=start,
        final=columns[1] == 2,
        first_arc=np.cumsum([0, *(len(arcs[at]) for at in range(n_nodes))]).astype(np.uint32),
        source=np.array([source for source, _ in listed], np.uint16),
        score=np.array([score for _, score in listed], np.float32),
        follows=np.array(follows, np.float32),
        lasts=_duration_scores(model),
    )
