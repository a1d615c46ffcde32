"""Convey the image's VGG-16 features."""

import torch
from pydantic import Field
from torch import Tensor, nn

from phosight.common.settings import Settings
from phosight.networks.pretrained import standardise
from phosight.networks.vgg import MODULES_AT_DEPTH, vgg_features
from phosight.tasks.intensity import Intensity

_PATCH = 32
_PIXEL_SHARE = 0.25


class PerceptualSettings(Settings):
    depth: int = Field(default=3, ge=1, le=5)
    vgg: str | None = None
    recipe: str = "default"
    networks: str = "fast"
    decoder: str = "fast"


class Perceptual(Intensity):
    """VGG-16 costs far more than our networks, so beside them its loss is estimated on one random patch a step."""

    Settings = PerceptualSettings
    main_score, higher_is_better = "fsim", True

    def prepare(self) -> None:
        self.features = vgg_features(MODULES_AT_DEPTH[self.settings.depth], self.settings.vgg)

    def loss(self, reconstructions: Tensor, targets: Tensor) -> Tensor:
        pair = torch.stack([reconstructions, targets.to(reconstructions)])
        if "paper" not in (self.settings.networks, self.settings.decoder) and min(targets.shape[2:]) > _PATCH:
            rows, columns = map(_random_span, targets.shape[2:])
            pair = pair[..., rows, columns]
        difference = self.features(standardise(pair[0])) - self.features(standardise(pair[1].detach()))
        loss = difference.float().square().mean()
        if self.settings.recipe == "paper":
            return loss
        # A patch says nothing of the rest of the picture, so pixels keep the whole of it in place.
        return loss ** (1 - _PIXEL_SHARE) * nn.functional.mse_loss(reconstructions, targets) ** _PIXEL_SHARE

    def picture_loss(self, seen: Tensor, pictures: Tensor) -> Tensor:
        return self.loss(seen, pictures)


def _random_span(side: int) -> slice:
    # A patch that hangs over the edge is moved in, so that borders are seen about as often as the rest.
    start = min(max(int(torch.randint(side, (), device="cpu")) - _PATCH // 2, 0), side - _PATCH)
    return slice(start, start + _PATCH)
