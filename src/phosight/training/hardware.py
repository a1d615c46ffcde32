"""The device, the precision, and the other processes of a `torchrun` launch."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from phosight.common.errors import PhosightError

Value = TypeVar("Value")


def pick_device(wanted: str) -> torch.device:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if wanted == "cpu" or (wanted == "auto" and accelerator is None):
        return torch.device("cpu")
    if accelerator is None or wanted not in ("auto", accelerator.type):
        raise PhosightError(f"device {wanted!r} is not available on this machine")
    device = torch.device(accelerator.type, int(os.environ.get("LOCAL_RANK", 0)))
    if device.type == "cuda":
        torch.cuda.set_device(device)
    return device


def native_bf16(device: torch.device) -> bool:
    """Whether bfloat16 runs in hardware; emulated, it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def uses_bf16(device: torch.device, precision: str) -> bool:
    return precision == "bf16" or (precision == "auto" and native_bf16(device))


def autocast(device: torch.device, precision: str) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=uses_bf16(device, precision))


@contextlib.contextmanager
def private_randomness(device: torch.device | None = None) -> Iterator[None]:
    """Let the block seed and use PyTorch's generators, then put them back as they were."""
    accelerated = device is not None and device.type != "cpu"
    with torch.random.fork_rng([device] if accelerated else [], device_type=device.type if device else "cpu"):
        yield


def seed_torch(seed: int, device: torch.device | None = None) -> None:
    """Seed the generators that `private_randomness` protects, and no others."""
    torch.default_generator.manual_seed(seed)
    if device is not None and device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)


@dataclass(frozen=True)
class Team:
    """The processes that share one piece of work. The default is this process alone."""

    rank: int = 0
    size: int = 1

    @classmethod
    def launched(cls) -> "Team":
        """Every process that `torchrun` started."""
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return cls()
        if not dist.is_initialized():
            dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
        return cls(dist.get_rank(), dist.get_world_size())

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def average(self, tensors: list[Tensor]) -> None:
        """Replace each tensor by its mean over the team, in one exchange."""
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors]) / self.size
            dist.all_reduce(flat)
            for tensor, mean in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(mean.view(tensor.shape))

    def gather(self, value: Value) -> list[Value]:
        """Every member's value, by rank."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values
