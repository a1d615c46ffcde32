"""Nested training state in one safetensors file: tensors by path, and everything else as JSON."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from phosight.common import files
from phosight.common.errors import PhosightError


def tensor_bytes(tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    copies = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()
    }
    return save(copies, metadata)


def save_checkpoint(path: Path, groups: dict[str, dict[str, Tensor]], notes: dict[str, Any]) -> None:
    flat = {f"{group}/{name}": tensor for group, tensors in groups.items() for name, tensor in tensors.items()}
    files.write(path, tensor_bytes(flat, {"notes": json.dumps(notes)}))


def load_checkpoint(path: Path) -> tuple[dict[str, dict[str, Tensor]], dict[str, Any]]:
    groups: dict[str, dict[str, Tensor]] = {}
    try:
        with safe_open(path, "pt") as stored:
            for key in stored.keys():  # noqa: SIM118
                group, _, name = key.partition("/")
                groups.setdefault(group, {})[name] = stored.get_tensor(key).clone()
            return groups, json.loads(stored.metadata()["notes"])
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise PhosightError(f"checkpoint {path} is damaged ({error}); delete it to start that restart again") from None


def optimiser_tensors(optimiser: torch.optim.Optimizer) -> dict[str, Tensor]:
    states = optimiser.state_dict()["state"]
    return {f"{index}.{name}": tensor for index, state in states.items() for name, tensor in state.items()}


def restore_optimiser(optimiser: torch.optim.Optimizer, tensors: dict[str, Tensor]) -> None:
    states: dict[int, dict[str, Tensor]] = {}
    for key, tensor in tensors.items():
        index, _, name = key.partition(".")
        weight = optimiser.param_groups[0]["params"][int(index)]
        # Fused Adam pairs state with weights by memory order, and convolutions are stored channels last.
        like_weight = tensor.ndim == 4 and tensor.shape == weight.shape
        states.setdefault(int(index), {})[name] = torch.empty_like(weight).copy_(tensor) if like_weight else tensor
    optimiser.load_state_dict(optimiser.state_dict() | {"state": states})
