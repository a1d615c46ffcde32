"""The convolutional part of ResNet-18 (He et al., 2016), frozen, with each batch norm folded into its convolution."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights

from phosight.networks.pretrained import Pretrained, for_grey, standardise

RESNET = Pretrained("ResNet-18", "timm/resnet18.a1_in1k", "--backbone")
WIDTHS = 64, 128, 256, 512


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.conv1, self.conv2 = nn.Conv2d(inputs, outputs, 3, stride, 1), nn.Conv2d(outputs, outputs, 3, 1, 1)
        self.downsample = nn.Sequential(*[nn.Conv2d(inputs, outputs, 1, stride)] if stride > 1 else [])

    def forward(self, features: Tensor) -> Tensor:
        return (self.conv2(self.conv1(features).relu_()) + self.downsample(features)).relu_()


class ResNet(nn.Module):
    """Grey images to features at 1/8, 1/16 and 1/32 of their size. Its parts are named as in the published file."""

    def __init__(self) -> None:
        super().__init__()
        self.widths = WIDTHS[1:]
        self.conv1 = nn.Conv2d(1, WIDTHS[0], 7, 2, 3)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(_Block(inputs, outputs), _Block(outputs, outputs))
            for inputs, outputs in pairwise([WIDTHS[0], *WIDTHS])
        )
        self.requires_grad_(False)

    def forward(self, images: Tensor) -> list[Tensor]:
        stem = functional.max_pool2d(self.conv1(standardise(images)), 3, 2, 1).relu_()
        fine = self.layer2(self.layer1(stem))
        middle = self.layer3(fine)
        return [fine, middle, self.layer4(middle)]

    def load_pretrained(self, file: str | None) -> None:
        """From a safetensors file in timm's or torchvision's layout, or else from the Hugging Face hub."""
        state: dict[str, Tensor] = {}
        with RESNET.weights(file) as stored:
            for name in (name for name, part in self.named_modules() if isinstance(part, nn.Conv2d)):
                norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
                mean, variance, gain, shift = (
                    stored(f"{norm}.{key}") for key in ("running_mean", "running_var", "weight", "bias")
                )
                weight, bias = fuse_conv_bn_weights(stored(f"{name}.weight"), None, mean, variance, 1e-5, gain, shift)
                state |= {f"{name}.weight": for_grey(weight) if name == "conv1" else weight, f"{name}.bias": bias}
            self.load_state_dict(state)
