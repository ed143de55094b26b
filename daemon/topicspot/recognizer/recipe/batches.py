"""Training batches: random pieces of the corpus, each through a new simulated line."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soxr
import torch
from torch import Tensor

from topicspot.arrays import Floats, Ints
from topicspot.audio import HOP, RATE
from topicspot.audio.mel import N_BANDS, log_mel, samples_for
from topicspot.errors import TopicspotError
from topicspot.recognizer.network import LEAD
from topicspot.recognizer.recipe.line import Line
from topicspot.recognizer.recipe.student import N_POSITIONS
from topicspot.recognizer.recipe.teacher import N_FEATURES

STEPS = 96  # of 40 ms, in each piece
_STEP = 4 * HOP
_FRAMES = 4 * STEPS + 3

_SHARE_WITHOUT_SPEECH = 0.05


@dataclass(frozen=True)
class Shard:
    plain: Ints
    coded: Ints
    features: Floats
    labels: Ints

    @classmethod
    def load(cls, path: Path) -> Shard:
        with np.load(path) as stored:
            labels = np.load(path.with_suffix(".labels.npy"))
            return cls(stored["plain"], stored["coded"], stored["features"], labels)


@dataclass(frozen=True)
class Batch:
    mel: Tensor  # (rows, 4 * STEPS + 3, N_BANDS)
    positions: Tensor  # (rows, STEPS)
    mask: Tensor  # (rows, 1, STEPS, STEPS), added to attention logits
    features: Tensor  # (rows, STEPS, N_FEATURES); zero in rows without speech
    phones: Tensor  # all rows' labels, joined
    lengths: Tensor  # (rows,)


class Batches:
    def __init__(self, shards: Sequence[Shard], line: Line) -> None:
        self.shards = [shard for shard in shards if len(shard.features) > 3 * STEPS]
        if not self.shards:
            raise TopicspotError("the corpus holds too little speech to train on")
        sizes = np.array([len(shard.features) for shard in self.shards])
        self.shares = sizes / sizes.sum()
        self.line = line
        self.rng = line.rng

    def _speech(self) -> tuple[Floats, Floats, Ints]:
        rng, line = self.rng, self.line
        shard = self.shards[rng.choice(len(self.shards), p=self.shares)]
        # Resampling changes the voice and the pace together; then frames are dropped or doubled,
        # which changes the pace alone.
        voice, places = rng.uniform(0.86, 1.16), self._pace()
        frames = np.round(places).astype(int)
        at = (places[3::4][:STEPS] - 1) * voice / 4  # the middle of each step, in the shard's steps
        span = (places[4 * STEPS + 1] - 1) * voice / 4
        first = rng.integers(2, len(shard.features) - int(span) - 6)
        coded = rng.random() < 0.4
        start, size = first * _STEP - int(LEAD * voice), samples_for(frames[-1] + 1)
        source = (shard.coded if coded else shard.plain)[start : start + int(size * voice) + 8]
        samples = soxr.resample(source.astype(np.float32), RATE * voice, RATE, "LQ")[:size]
        if not coded:
            samples = line.colour(samples)
        if rng.random() < (0.2 if coded else 0.7):
            samples = line.add_noise(samples)
        mel = log_mel(line.transmit(samples))[frames]
        self._hide_parts(mel)

        at += first - 0.5
        below, part = at.astype(int), (at % 1).astype(np.float32)[:, None]
        near = torch.from_numpy(shard.features[np.stack([below, below + 1])]).float().numpy()
        labels = shard.labels[2 * first : 2 * first + round(2 * span)]
        return mel, near[0] + (near[1] - near[0]) * part, labels[labels > 0]

    def _pace(self) -> Floats:
        """Return where each frame is taken from. Callers talk faster than readers, and unevenly."""
        rng, frames = self.rng, np.arange(_FRAMES)
        if rng.random() < 0.4:
            return frames.astype(np.float32)
        paces = rng.uniform(0.9, 1.25) * rng.lognormal(0, rng.uniform(0, 0.3), 16).clip(0.5, 1.4)
        paces = np.interp(frames, np.linspace(0, _FRAMES, len(paces)), paces)
        return np.asarray(paces.cumsum() - paces[0], np.float32)

    def _hide_parts(self, mel: Floats) -> None:
        level = mel.mean(0)
        for _ in range(self.rng.integers(3)):
            band = self.rng.integers(N_BANDS)
            hidden = slice(band, band + self.rng.integers(1, 8))
            mel[:, hidden] = level[hidden]
        for frame in self.rng.integers(_FRAMES, size=self.rng.integers(4)):
            mel[frame : frame + self.rng.integers(2, 10)] = level

    def _no_speech(self) -> tuple[Floats, Floats, Ints]:
        line, size = self.line, samples_for(_FRAMES)
        samples = line.tones(size) if self.rng.random() < 0.35 else line.noise(size)
        if self.rng.random() < 0.7:
            voice = self.rng.uniform(0.6, 1)
            samples = line.colour(soxr.resample(samples, RATE * voice, RATE, "LQ")[:size])
        if self.rng.random() < 0.5:
            samples = line.add_noise(samples)
        features = np.zeros((STEPS, N_FEATURES), np.float32)
        return log_mel(line.transmit(samples)), features, np.zeros(0, np.int8)

    def _mask(self) -> Floats:
        """Let each step see its own chunk and a little before it, as when streaming."""
        chunk, steps = self.rng.choice([24, 32, 48, 64]), np.arange(STEPS)
        shift = self.rng.integers(chunk)
        starts = ((steps + shift) // chunk * chunk - shift)[:, None]
        seen = (steps >= starts - self.rng.choice([24, 32])) & (steps < starts + chunk)
        return np.where(seen, 0, -1e4).astype(np.float32)[None]

    def draw(self, rows: int) -> Batch:
        silent = self.rng.random(rows) < _SHARE_WITHOUT_SPEECH
        mel, features, phones = zip(
            *(self._no_speech() if quiet else self._speech() for quiet in silent), strict=True
        )
        # Most stretches of speech are short, so early positions matter most.
        offsets = (self.rng.random((rows, 1)) ** 2 * (N_POSITIONS + 20) - 20).clip(0).astype(int)
        return Batch(
            torch.from_numpy(np.stack(mel)).float(),
            torch.from_numpy(offsets.clip(0, N_POSITIONS - STEPS) + np.arange(STEPS)),
            torch.from_numpy(np.stack([self._mask() for _ in range(rows)])),
            torch.from_numpy(np.stack(features)),
            torch.from_numpy(np.concatenate(phones)).long(),
            torch.tensor([len(row) for row in phones]),
        )
