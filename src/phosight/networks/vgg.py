"""The convolutional part of VGG-16, frozen, for the perceptual loss and for HED."""

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from phosight.common import files
from phosight.common.errors import PhosightError

REPOSITORY = "timm/vgg16.tv_in1k"
MODULES_AT_DEPTH = {1: 2, 2: 4, 3: 7, 4: 12, 5: 14}
"""How many leading modules give the features after the d-th convolution and its ReLU."""
STAGE_ENDS = (4, 9, 16, 23, 30)
_CONVOLUTIONS = (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)


def vgg_features(modules: int, weights: str | None) -> nn.Sequential:
    """The leading modules, from a safetensors file or the Hugging Face hub. They take `standardise(images)`."""
    path = files.existing(weights, "VGG-16 file") if weights else _download()
    layers: list[nn.Module] = []
    try:
        with safe_open(path, "pt") as stored:
            for index in range(modules):
                if index in _CONVOLUTIONS:
                    state = {key: stored.get_tensor(f"features.{index}.{key}").float() for key in ("weight", "bias")}
                    if index == 0:
                        # Grey copied to three channels is one channel with their weights summed.
                        state["weight"] = state["weight"].sum(1, keepdim=True)
                    layers.append(nn.Conv2d(state["weight"].shape[1], len(state["bias"]), 3, padding=1, device="meta"))
                    layers[-1].load_state_dict(state, assign=True)
                else:
                    layers.append(nn.MaxPool2d(2) if index in STAGE_ENDS else nn.ReLU(inplace=True))
    except (SafetensorError, OSError) as error:
        raise PhosightError(f"{path} is not VGG-16 in safetensors format: {error}") from None
    return nn.Sequential(*layers).requires_grad_(False).eval()


def standardise(images: Tensor) -> Tensor:
    """Grey images in [0, 1] on the scale of ImageNet's inputs."""
    return ((images - 0.459) / 0.227).contiguous(memory_format=torch.channels_last)


def _download() -> str:
    import huggingface_hub

    cached = huggingface_hub.try_to_load_from_cache(REPOSITORY, "model.safetensors")
    try:
        return cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(REPOSITORY, "model.safetensors")
    except Exception as error:
        remedy = f"fetch model.safetensors from huggingface.co/{REPOSITORY} and pass it as --vgg FILE"
        raise PhosightError(f"could not download VGG-16 ({type(error).__name__}): {remedy}") from error
