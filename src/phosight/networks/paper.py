"""The networks of de Ruyter van Steveninck et al. (2022), layer for layer."""

from torch import Tensor, nn

from phosight.implant.field import Shape


def _layer(inputs: int, outputs: int, stride: int = 1, padding: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.LeakyReLU(inplace=True))


class _Residual(nn.Sequential):
    def __init__(self, channels: int) -> None:
        first, second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))
        super().__init__(first, nn.BatchNorm2d(channels), nn.LeakyReLU(inplace=True), second, nn.BatchNorm2d(channels))

    def forward(self, input: Tensor) -> Tensor:
        return nn.functional.leaky_relu_(input + super().forward(input))


class PaperEncoder(nn.Module):
    """Table 1. With `electrodes`, the head is experiment 4's linear layer instead of a grid."""

    def __init__(self, shape: Shape = (128, 128), electrodes: int | None = None) -> None:
        super().__init__()
        stem = [_layer(1, 8), _layer(8, 16), nn.MaxPool2d(2), _layer(16, 32), nn.MaxPool2d(2)]
        self.trunk = nn.Sequential(*stem, *(_Residual(32) for _ in range(4)))
        if electrodes is None:
            self.head = nn.Sequential(_layer(32, 16), nn.Conv2d(16, 1, 3, padding=1), nn.Flatten())
        else:
            linear = nn.Linear((shape[0] // 4 - 4) * (shape[1] // 4 - 4), electrodes)
            self.head = nn.Sequential(_layer(32, 16, padding=0), _layer(16, 1, padding=0), nn.Flatten(), linear)

    def forward(self, images: Tensor) -> Tensor:
        """Each electrode's logit."""
        # The paper's soft value, (tanh(u) + 1) / 2, is sigmoid(2u).
        return 2 * self.head(self.trunk(images)).float()


class PaperDecoder(nn.Sequential):
    """Table 2, up to the logits of its output."""

    def __init__(self) -> None:
        stem = [_layer(1, 16), _layer(16, 32), _layer(32, 64, stride=2)]
        super().__init__(*stem, *(_Residual(64) for _ in range(4)), _layer(64, 32), nn.Conv2d(32, 1, 3, padding=1))
