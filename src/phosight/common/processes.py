"""The processes of a `torchrun` launch."""

import atexit
import os
from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor

# A process that has finished its share of a sweep waits for the slowest, however long that takes.
_PATIENCE = timedelta(days=30)


@dataclass(frozen=True)
class ProcessGroup:
    """The processes that share one piece of work. The default is this process alone."""

    rank: int = 0
    size: int = 1

    @classmethod
    def launched(cls) -> ProcessGroup:
        """Every process that `torchrun` started."""
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return cls()
        if not dist.is_initialized():
            dist.init_process_group(backend(), timeout=_PATIENCE)
            atexit.register(_leave_group)
        return cls(dist.get_rank(), dist.get_world_size())

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def average(self, tensors: list[Tensor]) -> None:
        """Replace each tensor by its mean over the processes, in one exchange."""
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors]) / self.size
            # Gloo knows no accelerator but CUDA.
            flat = flat if flat.is_cuda else flat.cpu()
            dist.all_reduce(flat)
            for tensor, mean in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(mean.view(tensor.shape))

    def gather[Value](self, value: Value) -> list[Value]:
        """Every process's value, by rank."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def wait(self) -> None:
        """Go on only when every process has come this far."""
        self.gather(None)


def backend() -> str:
    """NCCL is missing on Windows, and needs a GPU for each process."""
    enough_gpus = torch.cuda.device_count() >= int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return "cpu:gloo,cuda:nccl" if enough_gpus and dist.is_nccl_available() else "gloo"


def _leave_group() -> None:
    """Gloo's threads can abort a process that ends while they still run."""
    if dist.is_initialized():
        dist.destroy_process_group()
