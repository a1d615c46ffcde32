"""The interface of a task's own network, which decides what is shown before an encoder decides how."""

from collections.abc import Callable
from typing import ClassVar

from torch import Tensor, nn

from phosight.data.sets import Batch, ImageSet


class Head(nn.Module):
    """Camera pictures (B, 1, H, W) to the pictures that should be shown, in [0, 1]. It knows nothing of any map."""

    recipe: ClassVar[dict[str, float]]
    """Its `batch` and `lr`."""

    def lessons(self, data: ImageSet, targets: Callable[[Batch], Tensor]) -> ImageSet:
        """Get ready to train, and give what `loss` is to learn from. Only training calls this."""
        return data

    def loss(self, batch: Batch) -> Tensor:
        raise NotImplementedError
