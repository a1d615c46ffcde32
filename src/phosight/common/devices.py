"""The device, its precision and memory layout, and its random generators."""

import contextlib
import os
from collections.abc import Iterator
from typing import Literal

import torch

from phosight.common.errors import PhosightError
from phosight.common.settings import Settings


class Runtime(Settings):
    """Where work is done. It belongs to a call, not to a run."""

    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    precision: Literal["auto", "fp32", "bf16"] = "auto"


def pick_device(wanted: str) -> torch.device:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if wanted == "cpu" or (wanted == "auto" and accelerator is None):
        return torch.device("cpu")
    if accelerator is None or wanted not in ("auto", accelerator.type):
        raise PhosightError(f"device {wanted!r} is not available on this machine")
    # More processes than devices share them.
    index = int(os.environ.get("LOCAL_RANK", 0)) % torch.accelerator.device_count()
    device = torch.device(accelerator.type, index)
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


def autocast(device: torch.device, precision: str) -> contextlib.AbstractContextManager[object]:
    return torch.autocast(device.type, torch.bfloat16) if uses_bf16(device, precision) else contextlib.nullcontext()


def full_precision(device: torch.device) -> contextlib.AbstractContextManager[object]:
    """Suspend autocast, for code that was not written with it in mind."""
    if not torch.amp.is_autocast_available(device.type):
        return contextlib.nullcontext()
    return torch.autocast(device.type, enabled=False)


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
