"""Cuts a trained student down to a smaller shape, as a start for distilling it again."""

import torch
from torch import Tensor, nn

from topicspot.recognizer.recipe.batches import Batch
from topicspot.recognizer.recipe.student import Shape, Student


def linear_inputs(student: Student, typical: Batch) -> dict[nn.Module, Tensor]:
    """Return what each linear layer is given, (n, n_features), when the student hears a batch."""
    inputs: dict[nn.Module, Tensor] = {}
    hooks = [
        module.register_forward_pre_hook(lambda m, x: inputs.update({m: x[0].flatten(0, 1)}))
        for module in student.modules()
        if isinstance(module, nn.Linear)
    ]
    student(typical.mel, typical.positions, typical.mask)
    for hook in hooks:
        hook.remove()
    return inputs


def _keep_units(
    writer: nn.Linear, reader: nn.Linear, given: Tensor, n_kept: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Keep the units that move `reader` most, and refit it to make up for the others.

    `reader` may see each unit at several times. Returns both layers' new weights and biases.
    """
    n_units = writer.out_features
    effect = (given.std(0) * reader.weight.norm(dim=0)).square().reshape(-1, n_units).sum(0)
    units = effect.topk(n_kept).indices.sort().values
    left = given.reshape(len(given), -1, n_units)[..., units].flatten(1)
    left = torch.cat([left, torch.ones(len(left), 1)], 1).double()
    moments = left.T @ left
    moments += torch.eye(len(moments)) * moments.diag().mean() * 1e-3
    fit = torch.linalg.solve(moments, left.T @ reader(given).double()).float()
    return writer.weight[units], writer.bias[units], fit[:-1].T, fit[-1]


@torch.no_grad()
def prune(student: Student, shape: Shape, typical: Batch) -> Student:
    """`student` must be of the largest shape, and is spoilt."""
    inputs = linear_inputs(student, typical)
    student.layers = nn.ModuleList(student.layers[index] for index in shape.layers)
    state = student.state_dict()
    layers = {name: m for name, m in student.named_modules() if isinstance(m, nn.Linear)}
    pairs = [("conv1", "conv2", shape.stem)] + [
        (f"layers.{index}.expand", f"layers.{index}.shrink", shape.hidden)
        for index in range(len(student.layers))
    ]
    for writer, reader, n_kept in pairs:
        names = [f"{layer}.{kind}" for layer in (writer, reader) for kind in ("weight", "bias")]
        kept = _keep_units(layers[writer], layers[reader], inputs[layers[reader]], n_kept)
        state.update(zip(names, kept, strict=True))
    # A longer step starts as the mean of the steps that it replaces, and gives each the same rows.
    joined = shape.stride // student.stride
    state["halve.weight"] = state["halve.weight"].repeat(1, joined) / joined
    for name in ("phones.weight", "phones.bias", "imitate.weight", "imitate.bias"):
        state[name] = torch.cat([state[name]] * joined)
    smaller = Student(shape)
    smaller.load_state_dict(state)
    return smaller
