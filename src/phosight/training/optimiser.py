"""Muon for weight matrices, and Adam for the rest.

PyTorch's own Muon takes only 2-D weights, one at a time, in bfloat16, which most CPUs emulate slowly.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
_NEWTON_SCHULZ = 3.4445, -4.775, 2.0315
_PADDING = 32


class Muon(torch.optim.Optimizer):
    """Steps along the orthogonalised momentum (Jordan et al., 2024), scaled to Adam's usual step size."""

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(list(matrices), {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        weights = [weight for weight in group["params"] if weight.grad is not None]
        updates = orthogonalised([self._ahead(weight) for weight in weights])
        for weight, update in zip(weights, updates, strict=True):
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(update.view(weight.shape), alpha=group["lr"] * 0.2 * max(update.shape) ** 0.5)

    def _ahead(self, weight: Any) -> Tensor:
        """Nesterov's momentum, as a matrix."""
        gradient, state = weight.grad.flatten(1), self.state[weight]
        if not state:
            state["momentum"] = torch.zeros_like(gradient)
        return gradient.lerp(state["momentum"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)


def orthogonalised(matrices: Sequence[Tensor]) -> list[Tensor]:
    """Each matrix with its singular values brought near 1.

    Newton and Schulz's iteration needs only a matrix's Gram matrix along its shorter side. Those are small and, padded
    with zeros, of few sizes, so a whole network takes a few batched products.
    """
    by_size: dict[int, list[int]] = defaultdict(list)
    for index, matrix in enumerate(matrices):
        by_size[_PADDING * math.ceil(min(matrix.shape) / _PADDING)].append(index)
    results = list(matrices)
    for size, indices in by_size.items():
        chosen = [matrices[index] for index in indices]
        grams = chosen[0].new_zeros(len(chosen), size, size)
        for gram, matrix in zip(grams, chosen, strict=True):
            rows, columns = matrix.shape
            if rows <= columns:
                gram[:rows, :rows] = matrix @ matrix.T
            else:
                gram[:columns, :columns] = matrix.T @ matrix
        for index, matrix, root in zip(indices, chosen, _inverse_roots(grams), strict=True):
            rows, columns = matrix.shape
            results[index] = root[:rows, :rows] @ matrix if rows <= columns else matrix @ root[:columns, :columns].T
    return results


def _inverse_roots(grams: Tensor) -> Tensor:
    """Roughly each matrix to the power of -1/2."""
    a, b, c = _NEWTON_SCHULZ
    squared_norm = grams.diagonal(dim1=1, dim2=2).sum(1)[:, None, None] + 1e-18
    identity = torch.eye(grams.shape[1], dtype=grams.dtype, device=grams.device)
    grams, roots = grams / squared_norm, identity * squared_norm.rsqrt()
    for _ in range(5):
        factor = torch.baddbmm(grams, grams, grams, beta=b, alpha=c).add_(identity, alpha=a)
        grams, roots = factor.bmm(grams).bmm(factor), factor.bmm(roots)
    return roots


def build_optimisers(
    parameters: Sequence[Tensor], kind: str, lr: float, weight_decay: float
) -> list[torch.optim.Optimizer]:
    """The optimisers that between them step every parameter. Only Muon's weights decay."""
    if kind == "adam":
        return [torch.optim.Adam(parameters, lr, fused=True)] if parameters else []
    matrices = [weight for weight in parameters if weight.ndim > 1 and 1 < len(weight) < weight.numel()]
    others = [weight for weight in parameters if not any(weight is matrix for matrix in matrices)]
    optimisers: list[torch.optim.Optimizer] = [Muon(matrices, lr, weight_decay)] if matrices else []
    return optimisers + ([torch.optim.Adam(others, lr, betas=(_MOMENTUM, 0.99), fused=True)] if others else [])
