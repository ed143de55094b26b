"""The networks that ship: whisper-tiny's encoder at a lower frame rate, with a phoneme head."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from topicspot.audio.mel import N_BANDS, POWER_FLOOR
from topicspot.recognizer.english import PHONES
from topicspot.recognizer.recipe.teacher import N_FEATURES
from topicspot.recognizer.recipe.whisper import (
    Layer,
    encoder_weights,
    load_weights,
    read_weights,
    stack_neighbours,
)

WIDTH = 384
N_POSITIONS = 750  # of 40 ms


@dataclass(frozen=True)
class Shape:
    stride: int  # a step is this many times 40 ms
    stem: int  # units of the first convolution
    hidden: int  # feed-forward units
    layers: tuple[int, ...]  # those of whisper-tiny's that are kept


ACCURATE, FAST = Shape(1, WIDTH, 1536, (0, 1, 2, 3)), Shape(2, 192, 768, (0, 2, 3))


class Student(nn.Module):
    """For every 40 ms, four mel frames go in and two rows of phoneme logits come out."""

    def __init__(self, shape: Shape = ACCURATE) -> None:
        super().__init__()
        self.stride = stride = shape.stride
        self.conv1 = nn.Linear(3 * N_BANDS, shape.stem)
        self.conv2 = nn.Linear(3 * shape.stem, WIDTH)
        self.halve = nn.Linear(2 * stride * WIDTH, WIDTH)
        self.layers = nn.ModuleList(Layer(WIDTH, shape.hidden) for _ in shape.layers)
        self.norm = nn.LayerNorm(WIDTH)
        self.phones = nn.Linear(WIDTH, 2 * stride * len(PHONES))
        self.imitate = nn.Linear(WIDTH, stride * N_FEATURES)  # used in training only
        places = torch.arange(0, N_POSITIONS, stride) * 2.0  # among Whisper's sinusoids
        angles = torch.outer(places, torch.logspace(0, -4, WIDTH // 2))
        self.positions = nn.Buffer(torch.cat([angles.sin(), angles.cos()], 1), persistent=False)

    @classmethod
    def from_whisper(cls, name: str = "openai/whisper-tiny.en") -> Student:
        student, weights = cls(), encoder_weights(name)
        conv1, silence = weights["conv1.weight"], np.log10(POWER_FLOOR) / 4 + 1
        stem = {
            "conv1.weight": conv1[:, :N_BANDS].mT.flatten(1),
            # The bands above 4 kHz are always silent, so they come to a constant.
            "conv1.bias": weights["conv1.bias"] + silence * conv1[:, N_BANDS:].sum((1, 2)),
            "conv2.weight": weights["conv2.weight"].mT.flatten(1),
            "conv2.bias": weights["conv2.bias"],
            "halve.weight": torch.eye(WIDTH).repeat(1, 2) / 2,
            "halve.bias": torch.zeros(WIDTH),
        }
        student.load_state_dict(stem, strict=False)
        for index, layer in enumerate(student.layers):
            assert isinstance(layer, Layer)
            layer.copy_whisper(weights, index)
        return student

    @classmethod
    def load(cls, path: Path) -> Student:
        stems = {shape.stem: shape for shape in (ACCURATE, FAST)}
        stem = len(read_weights(path).get("student.conv1.bias", ()))
        student = cls(stems.get(stem, ACCURATE))
        load_weights(path, student=student)
        return student

    def embed(self, mel: Tensor, positions: Tensor) -> Tensor:
        """Turn (batch, 4 * stride * n_steps + 3, N_BANDS) into (batch, n_steps, WIDTH)."""
        x = functional.gelu(self.conv1(stack_neighbours(mel, 3)))
        x = functional.gelu(self.conv2(stack_neighbours(x, 3, 2)))
        embedded: Tensor = self.halve(x.reshape(x.shape[0], -1, 2 * self.stride * WIDTH))
        return embedded + self.positions[positions]

    def logits(self, normed: Tensor) -> Tensor:
        logits: Tensor = self.phones(normed)
        return logits.reshape(logits.shape[0], -1, len(PHONES))

    def forward(self, mel: Tensor, positions: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return phoneme logits, and a guess at the teacher's features, for whole stretches.

        `positions`, `mask` and the guess have a row for every 40 ms, whatever the stride.
        """
        x = self.embed(mel, positions[:, :: self.stride] // self.stride)
        for layer in self.layers:
            x = layer(x, mask[..., :: self.stride, :: self.stride])[0]
        x = self.norm(x)
        return self.logits(x), self.imitate(x).reshape(len(x), -1, N_FEATURES)
