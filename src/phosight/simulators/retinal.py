"""The axon map (Beyeler et al., 2019): an electrode on the retina also drives the nerve fibres that pass under it."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from phosight.common import bounds
from phosight.common.devices import full_precision
from phosight.common.errors import PhosightError
from phosight.common.gradients import with_gradient_of, within
from phosight.common.registry import Recipe
from phosight.common.settings import Point, Settings, given_only
from phosight.implant import retina
from phosight.implant.field import Resolution
from phosight.implant.limits import Scale
from phosight.implant.phosphene_map import PhospheneMap
from phosight.implant.pulses import Pulse
from phosight.simulators.axons import Axons, CurrentGrid, Plan
from phosight.simulators.base import Simulator
from phosight.simulators.bundles import Anatomy, bundles
from phosight.simulators.streaks import Currents, pair_by_pair, through_grid

GRADED = Scale("", 1.0, 8)
THRESHOLD_MULTIPLES = Scale("× threshold", 3.0, 13)
USUAL_PULSE = {"pulse_width": 450.0, "frequency": 20.0}
_SMALLEST = 10
"""No current is narrower, and no streak shorter, than this many µm."""
_JUST_UNDER_THRESHOLD = 1 - 1e-6


class Options(Pulse):
    """`rho` is the width of a streak and `lam` its length, in µm. `optic_disc` is degrees nasal and superior."""

    rho: float = Field(default=300, ge=_SMALLEST, le=10_000)
    lam: float = Field(default=500, ge=_SMALLEST, le=100_000)
    optic_disc: Point = (15.5, 1.5)
    biphasic: bool = False


class RetinalSettings(Options):
    needs: ClassVar = {key: {"biphasic": True} for key in USUAL_PULSE}
    resolution: int = Field(ge=16, le=bounds.RESOLUTION)


class RetinalSimulator(Simulator):
    """Stimulation from 0 to 1, or with `biphasic` in multiples of threshold, to percepts that are not clipped.

    A pixel is as bright as the most strongly driven point of its axon, so percepts do not add. Keywords are the fields
    of `Options`. `eye` replaces the map's, which is the right one unless it says otherwise.
    """

    Settings: ClassVar[type[Settings]] = RetinalSettings
    recipes = (
        Recipe({"map": "argus2", "resolution": 128}),
        Recipe(USUAL_PULSE, when={"biphasic": True}),
        # Streaks already run together. An eye that blurs them more asks for sharpening, which breaks strokes up.
        Recipe({"blur": 0.2, "shades": True}, when={"task": "print"}),
    )
    rho: Tensor
    lam: Tensor
    gain: Tensor
    sites: Tensor

    def __init__(
        self,
        phosphenes: PhospheneMap,
        resolution: Resolution = 256,
        field: Sequence[float] | None = None,
        sampling: str | None = None,
        *,
        eye: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(phosphenes.replace(eye=eye) if eye else phosphenes, resolution, field, "point")
        self.options = given = Options.parse((USUAL_PULSE if options.get("biphasic") else {}) | options)
        self._refuse_misuse(sampling)
        self._train(options.get("pulse_width"), options.get("frequency"))
        if given.biphasic:
            self.unit, self.pulse = THRESHOLD_MULTIPLES.unit, Pulse.select(given.model_dump())
        self.anatomy = Anatomy(self.map.eye or "right", (abs(given.optic_disc[0]), given.optic_disc[1]))
        self.constant("rho", given.rho)
        self.constant("lam", given.lam)
        self.constant("gain", phosphenes.gain * ~phosphenes.dead)
        sites = torch.tensor(retina.to_retina(phosphenes.x + 1j * phosphenes.y))
        self.register_buffer("sites", torch.view_as_real(sites).float(), persistent=False)
        self.plan: Plan | None = None
        self._prepare(given.pulse_width)

    def step(
        self,
        stimulation: Tensor,
        state: Tensor | None = None,
        dt: float | None = None,
        *,
        pulse_width: float | Tensor | None = None,
        frequency: float | Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """One frame. In the biphasic form, pulse width (µs) and frequency (Hz) may differ by electrode."""
        return self._render(self._currents(stimulation, pulse_width, frequency)), stimulation[:, :0]

    def relaxed_step(
        self, stimulation: Tensor, presence: Tensor, state: Tensor | None, dt: float | None
    ) -> tuple[Tensor, Tensor | None]:
        if type(self).step is not RetinalSimulator.step:
            return super().relaxed_step(stimulation, presence, state, dt)
        # A share of the amplitude could fall under threshold, so it is the current's effect that is shared.
        currents = self._currents(stimulation)
        return self._render(currents._replace(peak=currents.peak * presence)), stimulation[:, :0]

    def least_visible(self, state: Tensor | None = None, dt: float | None = None) -> Tensor | None:
        least = self.least_useful()
        return None if least is None else least[None]

    def least_useful(self) -> Tensor | None:
        return torch.full_like(self.gain, _JUST_UNDER_THRESHOLD) if self.options.biphasic else None

    @property
    def scale(self) -> Scale:
        return THRESHOLD_MULTIPLES if self.options.biphasic else GRADED

    @property
    def white(self) -> float:
        """Neighbouring currents add up, so this is the brightest that the whole array gives."""
        with torch.no_grad():
            return max(1.0, float(self(torch.full_like(self.gain, self.scale.largest)[None]).max()))

    def settings(self) -> dict[str, Any]:
        unused = set() if self.options.biphasic else set(USUAL_PULSE)
        return {"resolution": max(self.shape)} | self.options.model_dump(exclude=unused)

    def fibres(self) -> list[np.ndarray]:
        return [bundle.conj() for bundle in bundles(self.anatomy)]

    def notices(self) -> list[str]:
        lines = super().notices()
        if self.options.biphasic and np.isfinite(self.map.threshold).any():
            lines.append("stimulation is in multiples of threshold: multiply it by the map's thresholds for µA")
        if (self.map.sigma_current > 0).any() or (self.map.elongation > 1).any():
            lines.append("rho and lam shape every phosphene, so the map's sizes are not drawn")
        return lines

    def _refuse_misuse(self, sampling: str | None) -> None:
        if sampling not in (None, "point"):
            raise PhosightError("the retinal simulator samples each pixel at its centre: leave out sampling")
        if np.isfinite(self.map.cortex_x).any():
            raise PhosightError("this map lies on cortex; sites on the retina need the columns retina_x and retina_y")
        nasal, superior = self.options.optic_disc
        if not (5 <= abs(nasal) <= 30 and abs(superior) <= 15):
            raise PhosightError(
                f"optic_disc is in degrees from the fovea, such as 15.5,1.5, not {nasal:g},{superior:g}"
            )

    def _train(self, pulse_width: float | Tensor | None, frequency: float | Tensor | None) -> list[float | Tensor]:
        """The given pulse width and frequency, or else the simulator's own."""
        given = given_only({"pulse_width": pulse_width, "frequency": frequency})
        if given and not self.options.biphasic:
            raise PhosightError("pulse_width and frequency need biphasic=True")
        if numbers := {key: value for key, value in given.items() if not isinstance(value, Tensor)}:
            self.options.changed(**numbers)
        return [given.get(key, getattr(self.options, key)) for key in USUAL_PULSE]

    def _currents(
        self, stimulation: Tensor, pulse_width: float | Tensor | None = None, frequency: float | Tensor | None = None
    ) -> Currents:
        amplitude, (width, rate) = stimulation.to(self.gain.dtype), self._train(pulse_width, frequency)
        self._prepare(self.options.pulse_width if isinstance(width, Tensor) else width)
        if not self.options.biphasic:
            return Currents(amplitude * self.gain, self.rho.view(1, 1), self.lam.view(1, 1))
        brightness = 0.1492147 * _effective(amplitude, width) + 0.0163851 * rate
        # The published model has no threshold. Gradients pass ours, or an electrode under it could never learn to rise.
        peak = with_gradient_of(brightness * (amplitude > _JUST_UNDER_THRESHOLD), brightness) * self.gain
        sigma, decay = self._sigma(within(amplitude, 1), width), torch.atleast_2d(self._decay(width))
        return Currents(peak, sigma, decay, as_planned=not isinstance(width, Tensor))

    def _sigma(self, amplitude: Tensor | float, pulse_width: Tensor | float) -> Tensor:
        """This and `_decay` are the fits of Granley and Beyeler (2021)."""
        return (self.rho**2 * (1.0812 * _effective(amplitude, pulse_width) - 0.35338)).clamp(min=_SMALLEST**2).sqrt()

    def _decay(self, pulse_width: Tensor | float) -> Tensor:
        return (self.lam**2 * (1.56 - 0.54 * (pulse_width / 1000) ** 0.21)).clamp(min=_SMALLEST**2).sqrt()

    @torch.no_grad()
    def _prepare(self, pulse_width: float) -> None:
        """Make the tables fit `rho` and `lam`, which may have been set or fitted since the last frame."""
        # An exported graph cannot look at values, so it goes by the last plan.
        if self.rho.is_meta or torch.compiler.is_exporting():
            return
        if not (self.rho > 0 and self.lam > 0):
            raise PhosightError(f"rho and lam must be above 0 µm, but are {self.rho:g} and {self.lam:g}")
        biphasic = self.options.biphasic
        decay, sigma = (self._decay(pulse_width), self._sigma(1, pulse_width)) if biphasic else (self.lam, self.rho)
        plan = Plan(self.anatomy, self.field, self.shape, float(self.lam), float(decay), float(sigma))
        if plan != self.plan:
            self.axons, self.grid, self.plan = Axons(plan), CurrentGrid.of(plan), plan
            self.to(self.gain)

    def _render(self, currents: Currents) -> Tensor:
        with full_precision(currents.peak.device):
            if self.grid is not None and currents.as_planned:
                brightness = through_grid(self.axons, self.grid, self.sites, currents)
            else:
                brightness = pair_by_pair(self.axons, self.sites, currents)
        return brightness.reshape(-1, 1, *self.shape)


def _effective(amplitude: Any, pulse_width: Tensor | float) -> Any:
    """The amplitude at the pulse width of the fits, 0.45 ms, that has the same effect."""
    return amplitude * (2.095 * pulse_width / 1000 + 0.054326)
