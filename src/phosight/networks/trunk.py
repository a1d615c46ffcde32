"""The trunk of the default networks. It folds 4x4 pixels into channels and works on that coarse grid, to save time."""

from torch import Tensor, nn
from torch.nn import functional

from phosight.implant.field import Shape
from phosight.networks.layers import Residual

FOLD = 4


def trunk(inputs: int, channels: int, scales: int) -> nn.Sequential:
    coarse = _half_size(channels, channels * 3 // 16 * 8, scales)
    return nn.Sequential(nn.Conv2d(inputs, channels, 1), _block(channels), coarse, _block(channels))


def _block(channels: int, second_kernel: int = 1) -> Residual:
    first, second = (nn.Conv2d(channels, channels, side, padding=side // 2) for side in (3, second_kernel))
    return Residual(first, nn.ReLU(inplace=True), second)


def _half_size(channels: int, inner: int, scales: int, second_kernel: int = 1) -> Residual:
    """Adds what some blocks find at half the resolution."""
    coarser = [_half_size(inner, inner, scales - 1, 3)] if scales > 1 else []
    blocks = [_block(inner, second_kernel), *coarser, _block(inner)]
    return Residual(nn.Conv2d(channels, inner, 2, 2), *blocks, nn.ConvTranspose2d(inner, channels, 2, 2))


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
