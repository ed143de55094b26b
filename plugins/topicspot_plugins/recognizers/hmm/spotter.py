"""The `Recognizer`. Each channel is scored on its own, so batches cannot change a result."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from topicspot.arrays import Floats
from topicspot.audio.pieces import Piece
from topicspot_plugins.recognizers.hmm.adaptation import Adapter, interpolation_weights
from topicspot_plugins.recognizers.hmm.decoder import Decoder
from topicspot_plugins.recognizers.hmm.features import FRAMING, REACH, FrontEnd, splice
from topicspot_plugins.recognizers.hmm.gaussians import component_scores, expand, mix
from topicspot_plugins.recognizers.hmm.loop import build_loop
from topicspot_plugins.recognizers.hmm.model import Model
from topicspot_plugins.recognizers.hmm.posteriors import segment_rows

_HISTORY = 30  # frames that are kept after they are decided, for a phoneme that spans two pieces
_FIT_HALF_LIFE = 2000  # frames; the speaker may change


class _Stretch:
    """The frames of unbroken speech that are still needed."""

    def __init__(self, decoder: Decoder, start: int) -> None:
        self.decoder, self.next_start = decoder, start
        self.cepstra: list[Floats] = []  # which the next features draw on
        self.features: list[Floats] = []
        self.scores: list[Floats] = []
        self.n_decided = 0


class _Channel:
    def __init__(self) -> None:
        self.front_end = FrontEnd()
        self.fits: Floats | None = None  # of each cluster to the speech so far
        self.stretch: _Stretch | None = None


class Spotter:
    framing = FRAMING

    remembers_speaker = True

    def __init__(
        self, model: Model, name: str = "hmm", fingerprint: str = "", profile: Path = Path()
    ) -> None:
        self.name, self.fingerprint, self.profile = name, fingerprint, profile
        self.model, self.language, self.phones = model, model.language, model.language.phones
        self.loop = build_loop(model)
        self._moves = np.log(model.moves.clip(1e-30))
        self._adapter = Adapter(model.mixtures, model.clusters) if model.clusters else None

    def recognize(self, pieces: Sequence[Piece], states: list[Any]) -> list[Floats]:
        states[:] = [state or _Channel() for state in states]
        return [self._hear(piece, state) for piece, state in zip(pieces, states, strict=True)]

    def score(self, features: Floats, fits: Floats | None = None) -> Floats:
        """Return (n_frames, n_densities), for the speaker that `fits` describes."""
        scores = component_scores(expand(features), self.model.mixtures.coefficients)
        if self._adapter and fits is not None:
            scores += self._adapter.change(features, interpolation_weights(fits))
        return mix(scores)

    def _hear(self, piece: Piece, channel: _Channel) -> Floats:
        stretch, model = channel.stretch, self.model
        if not stretch or stretch.next_start != piece.start:
            stretch, channel.front_end.ahead = _Stretch(Decoder(self.loop), piece.start), 0
        channel.stretch = None if piece.last else stretch
        new = channel.front_end.feed(piece)
        edges = (0 if stretch.cepstra else REACH, REACH if piece.last else 0)
        cepstra = np.pad(np.concatenate([*stretch.cepstra, new]), (edges, (0, 0)), "edge")
        features = splice(cepstra) @ model.projection
        scores = self.score(features, channel.fits)
        stretch.decoder.feed(scores)
        features = np.concatenate([*stretch.features, features])
        scores = np.concatenate([*stretch.scores, scores])
        nodes, bounds = stretch.decoder.path()
        own = slice(stretch.n_decided, stretch.n_decided + piece.n_frames)
        if self._adapter:
            fits = self._adapter.fits(expand(features[own]), self.loop.density[nodes[own]])
            kept = 0.5 ** (piece.n_frames / _FIT_HALF_LIFE)
            channel.fits = fits if channel.fits is None else fits + kept * channel.fits
        done = max(own.stop - _HISTORY, 0)
        stretch.decoder.forget(done)
        stretch.cepstra = [cepstra[-2 * REACH :].copy()]
        stretch.features, stretch.scores = [features[done:].copy()], [scores[done:].copy()]
        stretch.n_decided, stretch.next_start = own.stop - done, piece.start + piece.n_frames
        parts = self.loop, model.densities, self._moves, model.weights.sharpness
        return segment_rows(*parts, scores, nodes, bounds, own.start, piece.n_frames // 2)
