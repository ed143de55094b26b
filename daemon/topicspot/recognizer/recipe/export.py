"""Writes the student as a streaming int8 ONNX graph.

Activation scales are fixed at export. Scales taken at run time would span a whole batch, and one
call's phonemes would then depend on the others.
"""

import copy
import io
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from topicspot.audio.mel import N_BANDS
from topicspot.recognizer.english import PHONES
from topicspot.recognizer.recipe.batches import Batch
from topicspot.recognizer.recipe.prune import linear_inputs
from topicspot.recognizer.recipe.student import WIDTH, Student
from topicspot.recognizer.recipe.whisper import Layer

CHUNK, LOOKAHEAD, LEFT = 20, 4, 24  # steps of 40 ms
_WEIGHT_LIMIT = 63  # seven bits: without VNNI, x86 adds pairs of products in 16 bits and saturates


class _IntegerProduct(torch.autograd.Function):
    """Stands for onnxruntime's integer matrix product while the graph is traced."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, *parts: Tensor) -> Tensor:
        scale, zero, weight, weight_scale, bias = parts
        levels = ((x / scale).round() + zero).clamp(0, 255) - zero
        return levels @ weight.float() * (scale * weight_scale) + bias

    @staticmethod
    def symbolic(graph: Any, x: Any, *parts: Any) -> Any:
        scale, zero, weight, weight_scale, bias = parts
        levels = graph.op("QuantizeLinear", x, scale, zero)
        no_offset = graph.op("Constant", value_t=torch.tensor(0, dtype=torch.int8))
        inputs = (levels, weight, scale, weight_scale, zero, no_offset, bias)
        product = graph.op("com.microsoft::MatMulIntegerToFloat", *inputs)
        return product.setType(x.type().with_sizes([None, None, weight.type().sizes()[1]]))


class _IntegerLinear(nn.Module):
    def __init__(self, linear: nn.Linear, inputs: Tensor) -> None:
        """`inputs`, (n, n_features), are typical of what the layer will get."""
        super().__init__()
        low, high = inputs.amin(1).quantile(0.002), inputs.amax(1).quantile(0.998)
        low = low.clamp(max=0)
        self.scale = nn.Buffer((high - low) / 255)
        self.zero = nn.Buffer((-low / self.scale).round().to(torch.uint8))
        self.weight_scale = nn.Buffer(linear.weight.abs().amax(1) / _WEIGHT_LIMIT)
        self.weight = nn.Buffer(_round_weights(linear.weight / self.weight_scale[:, None], inputs))
        self.bias = nn.Buffer(linear.bias.clone())

    def forward(self, x: Tensor) -> Tensor:
        parts = (self.scale, self.zero, self.weight, self.weight_scale, self.bias)
        return torch.as_tensor(_IntegerProduct.apply(x, *parts))


def _round_weights(weight: Tensor, inputs: Tensor) -> Tensor:
    """Round one input's weights at a time, and let the inputs still to come make up the error."""
    moments = (inputs.T @ inputs).double()
    moments += torch.eye(len(moments)) * moments.diag().mean() * 0.01
    spread = torch.linalg.cholesky(torch.linalg.inv(moments), upper=True).float()
    rows = weight.T.clone(memory_format=torch.contiguous_format)
    for index, row in enumerate(rows):
        rounded = row.round().clamp(-_WEIGHT_LIMIT, _WEIGHT_LIMIT)
        error = (row - rounded) / spread[index, index]
        rows[index + 1 :].addr_(spread[index, index + 1 :], error, alpha=-1)
        rows[index] = rounded
    return rows.to(torch.int8)


def _quantise(student: Student, typical: Batch) -> None:
    inputs = linear_inputs(student, typical)
    targets: list[tuple[nn.Module, str]] = [(student, "conv2"), (student, "halve")]
    for layer in student.layers:
        assert isinstance(layer, Layer)
        # A few loud features would use up the range: move part of their size into the weights.
        for norm, linear in (
            (layer.attention_norm, layer.project),
            (layer.forward_norm, layer.expand),
        ):
            size = (inputs[linear].abs().amax(0) / linear.weight.abs().amax(0)).sqrt().clamp(1e-3)
            norm.weight.div_(size)
            norm.bias.div_(size)
            linear.weight.mul_(size)
            inputs[linear] = inputs[linear] / size
        targets += [(layer, name) for name in ("project", "mix", "expand", "shrink")]
    for owner, name in [(student, "conv1"), *targets]:
        linear = getattr(owner, name)
        setattr(owner, name, _IntegerLinear(linear, inputs[linear]))


class _Streaming(nn.Module):
    def __init__(self, student: Student) -> None:
        super().__init__()
        self.student = student

    def forward(self, mel: Tensor, positions: Tensor, mask: Tensor, past: Tensor) -> list[Tensor]:
        x = self.student.embed(mel, positions)
        present = []
        for index, layer in enumerate(self.student.layers):
            x, key, value = layer(x, mask, (past[:, 2 * index], past[:, 2 * index + 1]))
            present += [key, value]
        return [self.student.logits(self.student.norm(x)).softmax(-1), *present]


def export(student: Student, typical: Batch, path: Path) -> None:
    student = copy.deepcopy(student).eval().requires_grad_(False)
    _quantise(student, typical)
    student.positions = nn.Buffer(student.positions.half())
    chunk, lookahead, left = (steps // student.stride for steps in (CHUNK, LOOKAHEAD, LEFT))
    inputs = {
        "mel": torch.zeros(2, 4 * CHUNK + 3, N_BANDS),
        "positions": torch.zeros(2, chunk, dtype=torch.long),
        "mask": torch.zeros(2, 1, 1, left + chunk),
        "past": torch.zeros(2, 2 * len(student.layers), left, WIDTH),
    }
    axes = {name: {0: "batch"} for name in inputs}
    axes["mel"][1], axes["positions"][1], axes["mask"][3] = "frames", "steps", "keys"
    buffer: Any = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _Streaming(student),
            tuple(inputs.values()),
            buffer,
            input_names=list(inputs),
            dynamic_axes=axes,
            opset_version=20,
            dynamo=False,
        )
    graph = onnx.load_from_string(buffer.getvalue())
    facts = {"chunk": chunk, "lookahead": lookahead, "positions": len(student.positions)}
    onnx.helper.set_model_props(
        graph, {"phones": " ".join(PHONES)} | {key: str(value) for key, value in facts.items()}
    )
    onnx.save(graph, path)
