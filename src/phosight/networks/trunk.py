"""The trunk of the default networks. It folds 4x4 pixels into channels and works on that coarse grid, to save time."""

from torch import Tensor, nn
from torch.nn import functional

from phosight.implant.field import Shape

FOLD = 4


class _Residual(nn.Sequential):
    def __init__(self, channels: int, second_kernel: int = 1) -> None:
        first, second = (nn.Conv2d(channels, channels, side, padding=side // 2) for side in (3, second_kernel))
        super().__init__(first, nn.ReLU(inplace=True), second)

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


class _HalfSize(nn.Sequential):
    """Adds what some blocks find at half the resolution."""

    def __init__(self, channels: int, inner: int, scales: int, second_kernel: int = 1) -> None:
        coarser = [_HalfSize(inner, inner, scales - 1, 3)] if scales > 1 else []
        blocks = [_Residual(inner, second_kernel), *coarser, _Residual(inner)]
        super().__init__(nn.Conv2d(channels, inner, 2, 2), *blocks, nn.ConvTranspose2d(inner, channels, 2, 2))

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


def trunk(inputs: int, channels: int, scales: int) -> nn.Sequential:
    coarse = _HalfSize(channels, channels * 3 // 16 * 8, scales)
    return nn.Sequential(nn.Conv2d(inputs, channels, 1), _Residual(channels), coarse, _Residual(channels))


def padded_shape(shape: Shape, scales: int) -> Shape:
    """The least size that a trunk of so many `scales` halves evenly."""
    multiple = FOLD * 2**scales
    return shape[0] + -shape[0] % multiple, shape[1] + -shape[1] % multiple


def fold(pictures: Tensor, size: Shape, side: int) -> Tensor:
    """Pad to `size`, and move each square of `side` pixels into channels, channels last."""
    if pictures.shape[2:] != size:
        pictures = functional.pad(pictures, (0, size[1] - pictures.shape[3], 0, size[0] - pictures.shape[2]))
    squares = pictures.reshape(-1, size[0] // side, side, size[1] // side, side).transpose(2, 3)
    return squares.flatten(3).permute(0, 3, 1, 2)
