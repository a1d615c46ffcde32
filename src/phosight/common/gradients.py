"""Gradients through steps that have none."""

from torch import Tensor


def with_gradient_of(value: Tensor, surrogate: Tensor) -> Tensor:
    """Exactly `value` going forward, and `surrogate` going back."""
    return value.detach() + (surrogate - surrogate.detach()) if surrogate.requires_grad else value


def straight_through(values: Tensor) -> Tensor:
    """Rounding that gradients pass as if it were not there."""
    return with_gradient_of(values.round(), values)
