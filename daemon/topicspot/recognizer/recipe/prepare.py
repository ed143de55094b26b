"""Decodes a corpus once, and stores it in shards with what the teacher makes of it."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import soxr
import torch

from topicspot.arrays import Floats
from topicspot.audio import RATE
from topicspot.audio.files import read_blocks
from topicspot.errors import AudioError
from topicspot.output import replacing
from topicspot.recognizer.recipe.line import CODECS, Line, through_codec
from topicspot.recognizer.recipe.teacher import STEPS_PER_SECOND, TEACHER_RATE, Encoder, Projection

log = logging.getLogger(__name__)
_STEP = TEACHER_RATE // STEPS_PER_SECOND
_WINDOW = 13 * TEACHER_RATE  # short clips are joined: Whisper hears very short audio badly
_LONGEST = 30 * TEACHER_RATE
_MARGIN_STEPS = 5


@dataclass(frozen=True)
class Utterance:
    samples: Floats  # at TEACHER_RATE, a whole number of steps long
    text: str  # empty if unknown


def _utterances(rows: Iterable[tuple[Path, str]]) -> Iterator[Utterance]:
    """Read each channel without its outer silence. Long ones are cut up, and lose their text."""
    for path, text in rows:
        try:
            channels = np.concatenate(list(read_blocks(path, wanted=TEACHER_RATE)))
        except AudioError as error:
            log.warning("skipped %s: %s", path, error)
            continue
        for channel in channels.T:
            pieces = np.array_split(channel, len(channel) // _LONGEST + 1)
            for piece in pieces:
                steps = piece[: len(piece) // _STEP * _STEP].reshape(-1, _STEP)
                level = steps.std(1)
                if len(steps) < 10 or level.max() < 1e-3:
                    continue
                loud = np.flatnonzero(level >= np.percentile(level, 95) / 12)
                kept = steps[max(loud[0] - _MARGIN_STEPS, 0) : loud[-1] + _MARGIN_STEPS + 1].ravel()
                levelled = (kept * (0.05 / kept.std())).clip(-1, 1)
                yield Utterance(levelled, text if len(pieces) == 1 else "")


def _windows(utterances: Iterable[Utterance]) -> Iterator[Floats]:
    window = np.zeros(0, np.float32)
    for utterance in utterances:
        limit = _WINDOW if len(window) > _WINDOW // 2 else _LONGEST
        if len(window) + len(utterance.samples) > limit:
            yield window
            window = window[:0]
        window = np.concatenate([window, utterance.samples])
    if len(window):
        yield window


@cache
def _encoder() -> Encoder:
    return Encoder()


def fit_projection(rows: Sequence[tuple[Path, str]]) -> Projection:
    projection = Projection()
    projection.fit([_encoder()(window) for window in _windows(_utterances(rows))])
    return projection


def _pcm(samples: Floats) -> np.typing.NDArray[np.int16]:
    return np.asarray(samples.clip(-1, 1) * 32767, np.int16)


def write_shard(
    path: Path, rows: Sequence[tuple[Path, str]], projection: Projection, seed: int
) -> None:
    """Store the audio plain and through a real codec, with the teacher's features and the texts."""
    line = Line(np.random.default_rng(seed), [])
    utterances = list(_utterances(rows))
    if not utterances:
        return
    plain, noisy, features = [], [], []
    for window in _windows(utterances):
        plain.append(soxr.resample(window, TEACHER_RATE, RATE))
        heard = line.add_noise(line.colour(plain[-1]))
        noisy.append(heard * (0.05 / heard.std()))
        # The teacher mostly hears the best audio, but its head must know telephones too.
        if line.rng.random() < 0.25:
            window = soxr.resample(noisy[-1], RATE, TEACHER_RATE)
        features.append(projection(_encoder()(window)).half())
    with replacing(path) as file:
        np.savez(
            file,
            plain=_pcm(np.concatenate(plain)),
            coded=_pcm(through_codec(np.concatenate(noisy), CODECS[seed % len(CODECS)])),
            features=torch.cat(features).numpy(),
            ends=np.cumsum([len(utterance.samples) // _STEP for utterance in utterances]),
            texts=np.array([utterance.text for utterance in utterances]),
        )
