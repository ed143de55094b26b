"""The teacher: a frozen Whisper encoder, a projection of its states, and a small phoneme head."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from topicspot.arrays import Floats
from topicspot.audio.mel import power_spectra, whisper_filters
from topicspot.errors import TopicspotError
from topicspot.recognizer.english import PHONES
from topicspot.recognizer.recipe.whisper import Layer, encoder_weights, fast_dtype, stack_neighbours

TEACHER = "openai/whisper-small"
TEACHER_FILE = "teacher.safetensors"  # its projection and head
TEACHER_RATE = 16000
STEPS_PER_SECOND = 25
N_FEATURES = 512
_WIDTH = 768
_POSITION_DIRECTIONS = 24


class Encoder(nn.Module):
    """Whisper's encoder on unpadded audio of up to 30 s."""

    def __init__(self, name: str = TEACHER) -> None:
        super().__init__()
        weights = encoder_weights(name)
        width, hidden, depth = _WIDTH, 4 * _WIDTH, 12
        if weights.get("conv1.weight", torch.zeros(0)).shape != (width, 80, 3):
            raise TopicspotError(f"{name} is not {TEACHER}, for which the teacher's head was made")
        self.conv1 = nn.Conv1d(80, width, 3, padding=1)
        self.conv2 = nn.Conv1d(width, width, 3, stride=2, padding=1)
        self.load_state_dict({k: v for k, v in weights.items() if k.startswith("conv")})
        layers = [Layer(width, hidden) for _ in range(depth)]
        for index, layer in enumerate(layers):
            layer.copy_whisper(weights, index)
        self.layers = nn.ModuleList(layers)
        self.positions = weights["embed_positions.weight"].to(fast_dtype())
        self.filters = whisper_filters()
        self.to(fast_dtype()).requires_grad_(False)

    def forward(self, samples: Floats) -> Tensor:
        """Turn 16 kHz audio into states of two depths, (2, n_steps, 2 * width), 25 a second."""
        power = power_spectra(np.pad(samples, (200, 40)), 400, 160) @ self.filters
        mel = np.log10(power + 1e-10)
        mel = np.maximum(mel, mel.max() - 8) / 4 + 1
        x = torch.from_numpy(mel).T[None].to(fast_dtype())
        x = functional.gelu(self.conv2(functional.gelu(self.conv1(x)))).mT.contiguous()
        x = x + self.positions[: x.shape[1]]
        states = []
        for depth, layer in enumerate(self.layers, 1):
            x = layer(x)[0]
            if depth in (len(self.layers) * 3 // 4, len(self.layers)):
                states.append(functional.layer_norm(x[0].float(), x.shape[-1:]))
        return torch.stack(states).reshape(2, -1, 2 * _WIDTH)


class Projection(nn.Module):
    """Reduces the encoder's states to their main components, less those that only tell the time."""

    def __init__(self) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(2, 1, 2 * _WIDTH))
        self.basis = nn.Buffer(torch.zeros(2, 2 * _WIDTH, N_FEATURES // 2))

    def fit(self, windows: Sequence[Tensor]) -> None:
        shortest = int(np.percentile([window.shape[1] for window in windows], 40))
        for depth in range(2):
            states = torch.cat([window[depth] for window in windows])
            mean, spread = states.mean(0), states.std(0)
            aligned = [w[depth, :shortest] for w in windows if w.shape[1] >= shortest]
            by_position = (torch.stack(aligned).mean(0) - mean) / spread
            clock = torch.linalg.svd(by_position, full_matrices=False)[2][:_POSITION_DIRECTIONS]
            timeless = (torch.eye(len(mean)) - clock.T @ clock) / spread[:, None]
            variance, axes = torch.linalg.eigh(timeless.T @ torch.cov(states.T) @ timeless)
            variance, axes = variance[-N_FEATURES // 2 :], axes[:, -N_FEATURES // 2 :]
            # Halfway to white: the loudest components must not drown the rest.
            scale = (variance.sqrt() * variance.sqrt().mean()).rsqrt()
            self.mean[depth], self.basis[depth] = mean, timeless @ axes * scale

    def forward(self, states: Tensor) -> Tensor:
        """Return (n_steps, N_FEATURES), of unit variance on average."""
        return ((states - self.mean) @ self.basis).transpose(0, 1).flatten(1)


class Head(nn.Module):
    """Turns the teacher's features into phoneme logits, 50 a second."""

    def __init__(self, width: int = 384) -> None:
        super().__init__()
        self.first = nn.Linear(N_FEATURES, width)
        self.contexts = nn.ModuleList(nn.Linear(3 * width, width) for _ in range(3))
        self.last = nn.Linear(width, 2 * len(PHONES))

    def forward(self, features: Tensor) -> Tensor:
        """Turn (batch, n_steps, N_FEATURES) into (batch, 2 * n_steps, n_phones)."""
        x: Tensor = self.first(features)
        for context in self.contexts:
            padded = functional.pad(functional.layer_norm(x, x.shape[-1:]), (0, 0, 1, 1))
            x = x + functional.gelu(context(stack_neighbours(padded, 3)))
        logits: Tensor = self.last(x)
        return logits.reshape(len(logits), -1, len(PHONES))
