"""Runs the streaming phoneme network on onnxruntime, in batches across channels."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from topicspot.arrays import Floats
from topicspot.audio import HOP
from topicspot.audio.mel import WINDOW, log_mel, samples_for
from topicspot.audio.pieces import CONTEXT, Framing, Piece
from topicspot.errors import TopicspotError

SHIPPED = Path(__file__).parent / "data"
NETWORK_FILE, PROFILE_FILE = "network.onnx", "profile.npz"
_LONGEST_STRETCH = 3000  # frames that a network's positions span
LEAD = WINDOW // 2 + 2 * HOP  # samples before a step that its first mel frame needs
_SKIPPED = CONTEXT * HOP - LEAD - 1  # of the samples before a piece
_LENGTH_UNIT = 32  # frames; the ends of stretches are padded to this, so that they share batches
_BATCH_STEPS = 256  # more than this overflows the processor's cache


@dataclass(frozen=True)
class _Past:
    cache: Floats  # attention keys and values of the last steps
    position: int  # steps since the stretch began


class Network:
    """A `Recognizer` that ships, or one adapted from it."""

    def __init__(self, name: str, folder: Path = SHIPPED) -> None:
        self.name, self.profile = name, folder / PROFILE_FILE
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        try:
            graph = (folder / NETWORK_FILE).read_bytes()
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
            facts = self._session.get_modelmeta().custom_metadata_map
            self.phones = tuple(facts["phones"].split())
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise TopicspotError(f"cannot load {folder / NETWORK_FILE}: {error}") from error
        self.fingerprint = hashlib.sha256(graph).hexdigest()[:16]
        self._n_positions = int(facts["positions"])
        self._step = step = _LONGEST_STRETCH // self._n_positions  # frames
        self.framing = Framing(step * int(facts["chunk"]), step * int(facts["lookahead"]))
        cache_shape = self._session.get_inputs()[-1].shape[1:]
        self._no_past = _Past(np.zeros(cache_shape, np.float32), 0)

    def recognize(self, pieces: Sequence[Piece], states: list[Any]) -> list[Floats]:
        by_length = defaultdict(list)
        for index, piece in enumerate(pieces):
            frames = _frames_in(piece)
            frames += -frames % (_LENGTH_UNIT if piece.last else self._step)
            by_length[frames // self._step].append(index)
        results: dict[int, Floats] = {}
        for steps, alike in by_length.items():
            size = max(_BATCH_STEPS // steps, 1)
            for batch in (alike[at : at + size] for at in range(0, len(alike), size)):
                outputs = self._run([pieces[i] for i in batch], [states[i] for i in batch], steps)
                for index, (posteriors, past) in zip(batch, outputs, strict=True):
                    results[index], states[index] = posteriors, past
        return [results[index] for index in range(len(pieces))]

    def _run(
        self, pieces: list[Piece], states: list[_Past | None], steps: int
    ) -> list[tuple[Floats, _Past | None]]:
        pasts = [
            past if past and past.position + steps <= self._n_positions else self._no_past
            for past in states
        ]
        left, step = self._no_past.cache.shape[1], self._step
        samples = np.zeros((len(pieces), samples_for(step * steps + 3)), np.float32)
        for padded, piece in zip(samples, pieces, strict=True):
            needed = piece.samples[_SKIPPED : _SKIPPED + len(padded)]
            padded[: len(needed)] = needed
        positions = np.array([past.position for past in pasts])[:, None]
        lengths = np.array([-(-_frames_in(piece) // step) for piece in pieces])[:, None]
        keys = np.arange(-left, steps)
        unseen = (keys < -positions) | (keys >= lengths)
        inputs = {
            "mel": log_mel(samples),
            "positions": positions + np.arange(steps),
            "mask": unseen[:, None, None] * np.float32(-1e4),
            "past": np.array([past.cache for past in pasts]),
        }
        posteriors, *present = self._session.run(None, inputs)
        taken = self.framing.chunk // step  # by every piece but a last one
        outputs: list[tuple[Floats, _Past | None]] = []
        for row, (piece, past) in enumerate(zip(pieces, pasts, strict=True)):
            kept = None
            if not piece.last:
                cache = np.array([part[row, taken : taken + left] for part in present])
                kept = _Past(cache, past.position + taken)
            outputs.append((posteriors[row, : piece.n_frames // 2], kept))
        return outputs


def _frames_in(piece: Piece) -> int:
    return len(piece.samples) // HOP - 2 * CONTEXT


def _load(name: str, shipped: Path, folder: str) -> Network:
    """Give the shipped network or, for `NAME:FOLDER`, one that `topicspot distil` wrote."""
    if not folder:
        return Network(name, shipped)
    return Network(f"{name}:{Path(folder).resolve()}", Path(folder))


accurate = partial(_load, "accurate", SHIPPED)
fast = partial(_load, "fast", SHIPPED / "fast")
