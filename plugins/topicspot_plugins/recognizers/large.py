"""The `large` recogniser: the teacher itself, whisper-small's encoder under our phoneme head."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import soxr

from topicspot.arrays import Floats
from topicspot.audio import HOP, RATE
from topicspot.audio.pieces import CONTEXT, Framing, Piece
from topicspot.errors import TopicspotError
from topicspot.recognizer.english import PHONES
from topicspot.recognizer.network import SHIPPED

try:
    import torch

    from topicspot.recognizer.recipe import teacher
    from topicspot.recognizer.recipe.whisper import load_weights
except ModuleNotFoundError as error:
    raise TopicspotError(
        f"the recogniser large needs {error.name}; install topicspot's large extra"
    ) from None

_STEP = 4 * HOP
_BEFORE = 2 * RATE  # samples of the last piece that are heard again, as context


class Large:
    phones: tuple[str, ...] = PHONES
    framing = Framing(chunk=1000, lookahead=100)
    profile = SHIPPED / "large-profile.npz"

    def __init__(self, source: str = "") -> None:
        """`source` is whisper-small's folder, or its name on Hugging Face."""
        self.name = f"large:{source}" if source else "large"
        torch.set_num_threads(1)
        self._encoder = teacher.Encoder(source or teacher.TEACHER)
        self._projection, self._head = teacher.Projection(), teacher.Head()
        load_weights(SHIPPED / teacher.TEACHER_FILE, projection=self._projection, head=self._head)
        digest = hashlib.sha256((SHIPPED / teacher.TEACHER_FILE).read_bytes())
        for weights in self._encoder.parameters():
            digest.update(weights.flatten()[:256].bfloat16().float().numpy().tobytes())
        self.fingerprint = digest.hexdigest()[:16]

    def recognize(self, pieces: Sequence[Piece], states: list[Any]) -> list[Floats]:
        results = []
        for index, piece in enumerate(pieces):
            before = piece.samples[:0] if states[index] is None else states[index]
            own = piece.samples[CONTEXT * HOP :]
            states[index] = own[: piece.n_frames * HOP][-_BEFORE:].copy()
            rows = self._posteriors(np.concatenate([before, own[: len(own) // _STEP * _STEP]]))
            results.append(rows[len(before) // (2 * HOP) :][: piece.n_frames // 2])
        return results

    @torch.no_grad()
    def _posteriors(self, samples: Floats) -> Floats:
        wide = soxr.resample(samples * (0.05 / (samples.std() + 1e-6)), RATE, teacher.TEACHER_RATE)
        logits = self._head(self._projection(self._encoder(wide))[None])
        return np.asarray(logits[0].softmax(-1).numpy())
