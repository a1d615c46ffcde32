"""Holistically nested edge detection (Xie and Tu, 2015), fitted to the user's labels on a frozen VGG-16 trunk."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn

from phosight.networks.pretrained import standardise
from phosight.networks.vgg import STAGE_ENDS, vgg_features

_PIXELS_PER_IMAGE = 512


class HedNetwork(nn.Module):
    """One linear side output for each of VGG's five stages, enlarged and summed."""

    def __init__(self, vgg: str | None) -> None:
        super().__init__()
        self.trunk = vgg_features(STAGE_ENDS[-1], vgg)
        self.widths = [len(self.trunk[end - 2].get_parameter("bias")) for end in STAGE_ENDS]
        self.sides = nn.ModuleList(nn.Conv2d(width, 1, 1) for width in self.widths).requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        outputs = (side(stage) for side, stage in zip(self.sides, self._stages(images), strict=True))
        enlarged = [nn.functional.interpolate(output, images.shape[2:], mode="bilinear") for output in outputs]
        return torch.stack(enlarged).sum(0).sigmoid()

    def fit(self, examples: Iterable[tuple[Tensor, Tensor]]) -> None:
        """Class-balanced logistic regression from the stages' features at sampled pixels to boundary labels."""
        generator, features, labels = torch.Generator().manual_seed(0), [], []
        for images, boundaries in examples:
            grid = 2 * torch.rand(len(images), 1, _PIXELS_PER_IMAGE, 2, generator=generator) - 1
            sampled = [nn.functional.grid_sample(s, grid, "bilinear", "border", False) for s in self._stages(images)]
            features.append(torch.cat(sampled, 1).permute(0, 2, 3, 1).flatten(0, 2))
            labels.append(nn.functional.grid_sample(boundaries, grid, "nearest", "border", False).flatten())
        inputs, target = torch.cat(features), torch.cat(labels)
        mean, spread = inputs.mean(0), inputs.std(0) + 1e-2
        inputs = inputs.sub_(mean).div_(spread)
        weight, bias = torch.zeros_like(mean, requires_grad=True), torch.zeros(1, requires_grad=True)
        optimiser = torch.optim.LBFGS([weight, bias], max_iter=80, line_search_fn="strong_wolfe")
        balance = (1 - target.mean()) / (target.mean() + 1e-4)

        def loss() -> Tensor:
            optimiser.zero_grad()
            error = nn.functional.binary_cross_entropy_with_logits(inputs @ weight + bias, target, pos_weight=balance)
            error = error + 1e-2 * weight.square().sum()
            error.backward()
            return error

        optimiser.step(loss)
        raw, start = weight.detach() / spread, 0
        for side, width in zip(self.sides, self.widths, strict=True):
            share = (bias.detach() - raw @ mean) / len(self.sides)
            side.load_state_dict({"weight": raw[start : start + width].view(1, -1, 1, 1), "bias": share})
            start += width

    def _stages(self, images: Tensor) -> Iterator[Tensor]:
        features = standardise(images)
        for count, layer in enumerate(self.trunk, start=1):
            features = layer(features)
            if count in STAGE_ENDS:
                yield features
