"""Conventional preprocessing as an encoder, under the same limits as the learned ones."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import ClassVar

from torch import Tensor, float64, tensor

from phosight.common.errors import PhosightError
from phosight.encoders.base import Encoder, EncoderSettings, Request, make_up_for_fatigue
from phosight.encoders.patient import Patient
from phosight.encoders.sampling import LocalMean

_LEVEL_DIALS = {"amplitude": (1, 0.85, 0.7, 0.55, 0.45, 0.35), "graded": (0, 1)}


class RuleSettings(EncoderSettings):
    dials: dict[str, float] = {}  # noqa: RUF012
    """Dials that the user has set, which tuning leaves alone."""


class Rule(Encoder):
    """A subclass makes a `picture`. Its mean over each phosphene's cell is then thresholded.

    Under a cap, the limiter keeps the strongest cells, which raises the threshold for that frame. With memory, what
    habituation takes away is added to every electrode that is on.
    """

    Settings: ClassVar[type[EncoderSettings]] = RuleSettings
    DIALS: ClassVar[Mapping[str, Sequence[float]]]
    """The values to try for each dial. The first is its untuned setting."""

    def __init__(self, settings: RuleSettings, patient: Patient) -> None:
        super().__init__(settings, patient)
        usable = {**self.DIALS, **(_LEVEL_DIALS if patient.top > 1 else {})}
        for name, value in settings.dials.items():
            if name not in usable:
                raise PhosightError(f"this rule has no dial {name!r} under these limits; it has {', '.join(usable)}")
            if value < 0 or (name == "amplitude" and value > 1):
                raise PhosightError(
                    f"the dial {name} cannot be {value:g}; try from {min(usable[name])} to {max(usable[name])}"
                )
        self.options = {name: values for name, values in usable.items() if name not in settings.dials}
        self.dials = {name: values[0] for name, values in {**self.DIALS, **_LEVEL_DIALS}.items()} | settings.dials

    def get_extra_state(self) -> Tensor:
        return tensor(list(self.dials.values()), dtype=float64)

    def set_extra_state(self, state: Tensor) -> None:
        self.dials |= dict(zip(self.dials, state.tolist(), strict=False)) | self.settings.dials

    def picture(self, images: Tensor) -> Tensor:
        return images

    def quantise(self, means: Tensor, highest: int, patient: Patient) -> Request:
        """Levels up to `highest`, from each cell's mean."""
        threshold = self.dials["threshold"]
        strength = (0.5 + 0.25 * means / max(threshold, 1e-6)).clamp(max=1) if self.dials["graded"] else 1
        return Request(((means > threshold) * highest * strength).float().round(), means)

    def request(
        self, pictures: Tensor, patient: Patient, state: Tensor | None, dt: float | None, temperature: float
    ) -> Request:
        means = patient.prepared("local mean", partial(LocalMean, patient.sites))(self.picture(pictures))
        levels, drive, *_ = self.quantise(means, max(round(self.dials["amplitude"] * patient.top), 1), patient)
        return Request(make_up_for_fatigue(levels, patient, state), drive)
