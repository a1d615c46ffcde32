"""Muon for weight matrices, and Adam for the rest.

PyTorch's own Muon takes only 2-D weights, one at a time, in bfloat16, which most CPUs emulate slowly.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
_NEWTON_SCHULZ = 3.4445, -4.775, 2.0315


class Muon(torch.optim.Optimizer):
    """Steps along the orthogonalised momentum (Jordan et al., 2024), scaled to Adam's usual step size."""

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(list(matrices), {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        by_shape: dict[tuple[int, ...], list[tuple[Tensor, Tensor]]] = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                gradient, state = weight.grad.flatten(1), self.state[weight]
                if not state:
                    state["momentum"] = torch.zeros_like(gradient)
                ahead = gradient.lerp(state["momentum"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)
                by_shape[ahead.shape].append((weight, ahead))
        for shape, members in by_shape.items():
            updates = _orthogonalise(torch.stack([ahead for _, ahead in members]))
            for (weight, _), update in zip(members, updates, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.view(weight.shape), alpha=group["lr"] * 0.2 * max(shape) ** 0.5)


def _orthogonalise(matrices: Tensor) -> Tensor:
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-9)
    for _ in range(5):
        gram = matrices @ matrices.mT
        matrices = torch.baddbmm(matrices, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices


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
