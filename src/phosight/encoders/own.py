"""A user's module as an encoder."""

from torch import Tensor, nn

from phosight.common.errors import PhosightError
from phosight.common.registry import Recipe
from phosight.encoders.base import Encoder, EncoderSettings, Request
from phosight.encoders.patient import Patient


class OwnEncoder(Encoder):
    """The module asks for stimulation in the simulator's units. Levels and limits still apply."""

    recipes = (Recipe({"memory": False}),)
    learns = needs_training = True
    serves_any_map = False

    def __init__(self, settings: EncoderSettings, patient: Patient, network: nn.Module) -> None:
        super().__init__(settings, patient)
        if settings.memory:
            raise PhosightError("your own encoder is given no state, so it cannot have memory")
        self.network = network

    def request(
        self, pictures: Tensor, patient: Patient, state: Tensor | None, dt: float | None, temperature: float
    ) -> Request:
        wanted = self.network(pictures).float().flatten(1) / patient.step_size
        if wanted.shape[1] != len(patient.sites):
            raise PhosightError(f"your encoder gives {wanted.shape[1]} values for {len(patient.sites)} electrodes")
        return Request(wanted.detach().clamp(0, patient.top).round(), wanted / patient.top)
