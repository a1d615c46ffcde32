"""Layers that several networks are built from."""

from torch import Tensor, nn

from phosight.implant.field import Shape


class Residual(nn.Sequential):
    """Adds what its layers find to their input."""

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


def conv_layer(
    inputs: int, outputs: int, size: int | Shape = 3, stride: int | Shape = 1, pad: int | Shape = 1
) -> nn.Module:
    """A convolution, batch norm and ReLU."""
    convolution = nn.Conv2d(inputs, outputs, size, stride, pad, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))
