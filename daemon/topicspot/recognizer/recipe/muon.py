"""The Muon optimiser: momentum, made nearly orthogonal before each step.

torch's own always works in bfloat16, which is twenty times slower on a processor without it.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

_MOMENTUM, _DECAY, _ROUNDS = 0.95, 0.02, 4
_QUINTIC = 3.4445, -4.775, 2.0315  # takes singular values toward 1


def orthogonalise(matrix: Tensor) -> Tensor:
    tall = len(matrix) > matrix.shape[1]
    x: Tensor = (matrix.T if tall else matrix) / matrix.norm().clamp(min=1e-7)
    a, b, c = _QUINTIC
    for _ in range(_ROUNDS):
        gram = x @ x.T
        x = x.addmm(gram.addmm(gram, gram, beta=b, alpha=c), x, beta=a)
    return x.T if tall else x


class Muon:
    def __init__(self, matrices: Sequence[Tensor], dtype: torch.dtype) -> None:
        self._momenta = [(matrix, torch.zeros_like(matrix)) for matrix in matrices]
        self._dtype = dtype

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Steps are scaled to the size of AdamW's, so that one rate serves both."""
        for matrix, momentum in self._momenta:
            assert matrix.grad is not None
            momentum.lerp_(matrix.grad, 1 - _MOMENTUM)
            update = orthogonalise(matrix.grad.lerp(momentum, _MOMENTUM).to(self._dtype))
            matrix.mul_(1 - rate * _DECAY)
            matrix.sub_(update, alpha=rate * 0.2 * max(matrix.shape) ** 0.5)
