"""Networks that were trained on ImageNet: where their weights come from, and the scale of their inputs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from phosight.common import files
from phosight.common.errors import PhosightError

_FILE = "model.safetensors"


class Pretrained(NamedTuple):
    name: str
    repository: str
    flag: str
    """The flag that takes a file in place of the download."""

    @contextmanager
    def weights(self, file: str | None) -> Iterator[Callable[[str], Tensor]]:
        """A function from a tensor's name to its value, in this file or else on the Hugging Face hub."""
        path = files.existing(file, f"{self.name} file") if file else self._download()
        try:
            with safe_open(path, "pt") as stored:
                yield lambda name: stored.get_tensor(name).float()
        except (SafetensorError, OSError, RuntimeError) as error:
            cause = str(error).splitlines()[-1].strip()
            raise PhosightError(f"{path} is not {self.name} in safetensors format: {cause}") from None

    def _download(self) -> str:
        import huggingface_hub

        cached = huggingface_hub.try_to_load_from_cache(self.repository, _FILE)
        try:
            return cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(self.repository, _FILE)
        except Exception as error:
            remedy = f"fetch {_FILE} from huggingface.co/{self.repository} and pass it as {self.flag} FILE"
            raise PhosightError(f"could not download {self.name} ({type(error).__name__}): {remedy}") from error


def for_grey(weight: Tensor) -> Tensor:
    """A first convolution's weight. Grey copied to three channels is one channel with their weights summed."""
    return weight.sum(1, keepdim=True)


def standardise(images: Tensor) -> Tensor:
    """Grey images in [0, 1] on the scale of ImageNet's inputs."""
    return ((images - 0.459) / 0.227).contiguous(memory_format=torch.channels_last)
