"""Conventional preprocessing as encoders, under the same limits as the learned ones."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from phosight.networks.diffusion import Diffusion
from phosight.networks.encoders import Choice, Encoder
from phosight.networks.hed import Hed
from phosight.networks.limiter import Limiter
from phosight.networks.rounding import nearest_level
from phosight.networks.sampling import LocalMean, Sites
from phosight.simulation.tissue import Tissue

RULES = ("threshold", "dither", "canny", "sobel", "hed")
Dials = dict[str, float]
# The first value of each dial is its untuned setting.
_DIALS: dict[str, dict[str, tuple[float, ...]]] = {
    "threshold": {"threshold": (0.5, 0.1, 0.2, 0.3, 0.35, 0.4, 0.45, 0.55, 0.6, 0.7)},
    "dither": {
        "gain": (1, 0.8, 1.2, 1.5, 2, 3, 5),
        "pivot": (0.45, 0.2, 0.7),
        "dimming": (1, 0.7, 0.45, 0.3, 0.2, 0.1),
    },
    "canny": {"threshold": (0.05, 0.15, 0.25, 0.35), "sigma": (1.5, 1, 2.5), "edge": (0.3, 0.1, 0.2, 0.45, 0.6)},
    "sobel": {"threshold": (0.1, 0.02, 0.04, 0.06, 0.08, 0.14, 0.2, 0.3)},
    "hed": {"threshold": (0.5, 0.2, 0.3, 0.4, 0.6, 0.7)},
}
_GRADED_DIALS = {"amplitude": (1, 0.85, 0.7, 0.55, 0.45, 0.35), "graded": (0, 1)}


class RuleEncoder(Encoder):
    """A picture made by the rule is averaged over each phosphene's cell, then thresholded or dithered.

    Under a cap, a thresholded rule raises its threshold for that frame, and the dither lowers its gain.
    With `tissue`, the habituation trace is added to the current of every electrode that is on.
    """

    def __init__(
        self, rule: str, sites: Sites, limiter: Limiter, tissue: Tissue | None = None, hed: Hed | None = None
    ) -> None:
        super().__init__(sites.shape, limiter, tissue)
        self.rule, self.hed, self.local_mean = rule, hed, LocalMean(sites)
        self.diffusion = Diffusion.raster(sites) if rule == "dither" else None
        self.options = _DIALS[rule] | (_GRADED_DIALS if self.top > 1 else {})
        self.dials: Dials = {name: values[0] for name, values in self.options.items()}
        self.inputs_are_edges = False

    def get_extra_state(self) -> Tensor:
        return torch.tensor(list(self.dials.values()), dtype=torch.float64)

    def set_extra_state(self, state: Tensor) -> None:
        self.dials = dict(zip(self.dials, state.tolist(), strict=True))

    def choose(self, images: Tensor, state: Tensor | None, dt: float | None, temperature: float) -> Choice:
        dials, usable = self.dials, self.limiter.usable
        value, graded = self.local_mean(self._picture(images)), dials.get("graded", 0)
        highest = max(round(dials.get("amplitude", 1) * self.top), 1)
        if self.diffusion is not None:
            value = ((value - dials["pivot"]) * dials["gain"] + dials["pivot"]).clamp(0, 1) * dials["dimming"] * usable
            value = value if graded else self.limiter.fit_gain(value)
            top = highest if graded else 1
            levels = self.diffusion(value * top, partial(nearest_level, top=top)) * (highest // top)
        else:
            strength = (0.5 + 0.25 * value / dials["threshold"]).clamp(max=1) if graded else 1
            levels = ((value > dials["threshold"]) * highest * strength).float().round()
        if state is not None:
            levels = (levels + (levels > 0) * (state[:, 1] / self.step_size).round()).clamp(max=self.top)
        return Choice(levels, value)

    def _picture(self, images: Tensor) -> Tensor:
        if self.rule == "canny":
            from skimage.feature import canny

            sigma, edge = self.dials["sigma"], self.dials["edge"]
            edges = [canny(image, sigma, edge / 2, edge, mode="nearest") for image in images[:, 0].numpy(force=True)]
            return torch.from_numpy(np.stack(edges)[:, None]).to(images)
        if self.rule == "sobel":
            kernel = images.new_tensor([[1, 0, -1], [2, 0, -2], [1, 0, -1]]) / 4
            padded = torch.nn.functional.pad(images, (1, 1, 1, 1), mode="replicate")
            slopes = torch.nn.functional.conv2d(padded, torch.stack([kernel, kernel.T])[:, None])
            return slopes.float().square().sum(1, keepdim=True).sqrt()
        return images if self.hed is None or self.inputs_are_edges else self.hed(images).float()
