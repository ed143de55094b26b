"""Whisper's encoder layer and weights, which the teacher and the student both start from."""

from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn import functional

from topicspot.errors import TopicspotError
from topicspot.output import replacing

HEAD_WIDTH = 64
_RENAMED = {
    "self_attn_layer_norm": "attention_norm",
    "self_attn.out_proj": "mix",
    "final_layer_norm": "forward_norm",
    "fc1": "expand",
    "fc2": "shrink",
}


def encoder_weights(name: str) -> dict[str, Tensor]:
    """Read the encoder of a Whisper model, given its folder or its name on Hugging Face."""
    file = "model.safetensors"
    prefix = "model.encoder."
    try:
        path = Path(name, file) if Path(name).is_dir() else hf_hub_download(name, file)
        with safe_open(path, "pt") as stored:
            keys = [key for key in list(stored.keys()) if key.startswith(prefix)]
            return {key.removeprefix(prefix): stored.get_tensor(key).float() for key in keys}
    except (OSError, ValueError, SafetensorError) as error:
        raise TopicspotError(f"cannot get the Whisper model {name}: {error}") from None


def save_weights(path: Path, **modules: nn.Module) -> None:
    """Store modules under their names, in half precision."""
    with replacing(path) as file:
        file.write(save({k: v.half() for k, v in nn.ModuleDict(modules).state_dict().items()}))


def read_weights(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise TopicspotError(f"{path} is not a checkpoint: {error}") from None


def load_weights(path: Path, **modules: nn.Module) -> None:
    try:
        nn.ModuleDict(modules).load_state_dict(read_weights(path))
    except RuntimeError:
        raise TopicspotError(f"{path} is not a checkpoint of the {' and '.join(modules)}") from None


class Layer(nn.Module):
    """A pre-norm transformer layer that can also attend to cached keys and values."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.width = width
        self.attention_norm = nn.LayerNorm(width)
        self.project = nn.Linear(width, 3 * width)
        self.mix = nn.Linear(width, width)
        self.forward_norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, hidden)
        self.shrink = nn.Linear(hidden, width)

    def copy_whisper(self, weights: dict[str, Tensor], index: int) -> None:
        prefix = f"layers.{index}."
        own = {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}
        own["self_attn.k_proj.bias"] = torch.zeros_like(own["self_attn.q_proj.bias"])
        state = {}
        for kind in ("weight", "bias"):
            state[f"project.{kind}"] = torch.cat([own[f"self_attn.{x}_proj.{kind}"] for x in "qkv"])
            state |= {f"{new}.{kind}": own[f"{old}.{kind}"] for old, new in _RENAMED.items()}
        self.load_state_dict(state)

    def forward(
        self, x: Tensor, mask: Tensor | None = None, past: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the new `x`, (batch, time, width), and the keys and values that it attended to.

        Keys and values are (batch, time, width). `mask` is added to the attention logits.
        """
        query, key, value = self.project(self.attention_norm(x)).split(self.width, dim=-1)
        if past is not None:
            key, value = torch.cat([past[0], key], 1), torch.cat([past[1], value], 1)
        by_head = (x.shape[0], -1, self.width // HEAD_WIDTH, HEAD_WIDTH)
        q, k, v = (part.reshape(by_head).transpose(1, 2) for part in (query, key, value))
        # Spelt out, because torch's fused attention takes twice as long on a CPU in bfloat16.
        logits = (q * HEAD_WIDTH**-0.5) @ k.transpose(2, 3)
        attended = (logits if mask is None else logits + mask).softmax(-1) @ v
        x = x + self.mix(attended.transpose(1, 2).reshape(x.shape))
        return x + self.shrink(functional.gelu(self.expand(self.forward_norm(x)))), key, value


def fast_dtype() -> torch.dtype:
    """Return bfloat16 where the processor has it, which is some four times as fast."""
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def stack_neighbours(x: Tensor, width: int, stride: int = 1) -> Tensor:
    """Put `width` consecutive rows side by side: a linear layer then acts as a convolution."""
    return torch.cat([x[:, i : (i + 1 - width) or None : stride] for i in range(width)], -1)
