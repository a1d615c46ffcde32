"""Gradients through steps that have none."""

from torch import Tensor


def with_gradient_of(value: Tensor, surrogate: Tensor) -> Tensor:
    """Exactly `value` going forward, and `surrogate` going back."""
    return value.detach() + (surrogate - surrogate.detach()) if surrogate.requires_grad else value


def straight_through(values: Tensor) -> Tensor:
    """Rounding that gradients pass as if it were not there."""
    return with_gradient_of(values.round(), values)


def within(values: Tensor, least: float | None = None, most: float | None = None) -> Tensor:
    """`clamp`, with a gradient at the bounds too, which is where electrodes that are off or fully on sit."""
    clamped = values.detach().clamp(least, most)
    return values.where(clamped == values, clamped) if values.requires_grad else clamped
