"""The decoder: a network that recovers the target from the percept. Every run has one, and `mse` is its error."""

from typing import ClassVar, Literal

from pydantic import Field
from torch import Tensor, nn

from phosight.common.settings import Settings
from phosight.implant.field import Shape
from phosight.networks.decoder import FastDecoder
from phosight.networks.paper import PaperDecoder
from phosight.rendering.resizing import resize


class DecoderSettings(Settings):
    needs: ClassVar = {"width": {"decoder": "fast"}, "scales": {"decoder": "fast"}}
    decoder: Literal["fast", "paper", "own"]
    width: int = Field(default=32, ge=16, le=512)
    scales: int = Field(ge=1, le=4)


class Decoder(nn.Module):
    """A network of logits, made to take any percept and give an image in [0, 1]."""

    def __init__(self, settings: DecoderSettings, shape: Shape) -> None:
        super().__init__()
        fast = settings.decoder == "fast"
        self.network = FastDecoder(shape, settings.width, settings.scales) if fast else PaperDecoder()
        self.input_shape = 2 * shape[0], 2 * shape[1]

    def forward(self, percepts: Tensor) -> Tensor:
        return self.network(resize(percepts, self.input_shape, "bilinear")).float().sigmoid()

    def show_map(self, everything_on: Tensor, rescale: bool) -> None:
        """Let it know the patient's map. With `rescale`, also take their percepts' brightness as the usual one."""
        if isinstance(self.network, FastDecoder):
            self.network.show_map(resize(everything_on, self.input_shape, "bilinear"), rescale)

    def start_from(self, grey: Tensor, two_toned: bool) -> None:
        if isinstance(self.network, FastDecoder):
            self.network.start_from(grey, two_toned)
