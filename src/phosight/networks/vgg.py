"""The convolutional part of VGG-16, frozen, for the perceptual loss and for HED."""

from torch import nn

from phosight.networks.pretrained import Pretrained, for_grey

VGG = Pretrained("VGG-16", "timm/vgg16.tv_in1k", "--vgg")
MODULES_AT_DEPTH = {1: 2, 2: 4, 3: 7, 4: 12, 5: 14}
"""How many leading modules give the features after the d-th convolution and its ReLU."""
STAGE_ENDS = (4, 9, 16, 23, 30)
_CONVOLUTIONS = (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)


def vgg_features(modules: int, weights: str | None) -> nn.Sequential:
    """The leading modules, from a safetensors file or the Hugging Face hub. They take `standardise(images)`."""
    layers: list[nn.Module] = []
    with VGG.weights(weights) as stored:
        for index in range(modules):
            if index in _CONVOLUTIONS:
                state = {key: stored(f"features.{index}.{key}") for key in ("weight", "bias")}
                if index == 0:
                    state["weight"] = for_grey(state["weight"])
                layers.append(nn.Conv2d(state["weight"].shape[1], len(state["bias"]), 3, padding=1, device="meta"))
                layers[-1].load_state_dict(state, assign=True)
            else:
                layers.append(nn.MaxPool2d(2) if index in STAGE_ENDS else nn.ReLU(inplace=True))
    return nn.Sequential(*layers).requires_grad_(False).eval()
