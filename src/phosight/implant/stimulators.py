"""What real stimulators can deliver."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Stimulator:
    """One unit. `channels` of its `outputs` can fire at once, in trains of up to `most_pulses`. Currents are µA."""

    description: str
    outputs: int
    channels: int
    levels: int
    resolution: float
    max_amplitude: float
    shortest_phase_us: float
    frequencies: tuple[float, float]
    most_pulses: int
    usual_amplitude: float
    usual_raster_groups: int


STIMULATORS = {
    "cerestim96": Stimulator(
        "Blackrock CereStim 96 (96 channels, 16 modules, 15 waveforms, 1 µA steps), as its software bindings describe "
        "it; not checked against the vendor's manual",
        outputs=96,
        channels=16,
        levels=16,
        resolution=1,
        max_amplitude=215,
        shortest_phase_us=44,
        frequencies=(4, 5000),
        most_pulses=255,
        usual_amplitude=120,
        usual_raster_groups=7,
    ),
}
