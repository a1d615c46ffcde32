"""The renderer against pulse2percept's scoreboard model, and on large maps."""

import json
import sys

import numpy as np
import torch
from timing import apart, milliseconds, peak_megabytes

import phosight

FIELD, FRAMES = (-8, 8, -8, 8), 32


def against_pulse2percept() -> None:
    import pulse2percept as p2p

    patient, microns = phosight.open_map("paper").replace(gain=1), 280
    values = np.random.default_rng(0).random((FRAMES, 1024), dtype=np.float32)
    simulator = phosight.GaussianSimulator(patient)
    ours = milliseconds(lambda: simulator(torch.from_numpy(values))) / FRAMES
    electrodes = [
        p2p.implants.PointSource(microns * x, -microns * y, 0) for x, y in zip(patient.x, patient.y, strict=True)
    ]
    implant = p2p.implants.Implant(p2p.implants.ElectrodeArray(electrodes))
    edge, times = 8 - 1 / 32, np.arange(FRAMES, dtype=float)
    grid = {"xrange": (-edge, edge), "yrange": (-edge, edge), "step": 1 / 16, "rho": microns * 1.5 / 16}
    field_map = p2p.topography.retina.Curcio1990Map()
    model = p2p.models.retina.ScoreboardModel(implant=implant, visual_field_map=field_map, **grid).build()
    stimulus = p2p.stimuli.Stimulus(values.T, time=times)
    theirs = milliseconds(lambda: model.predict_percept(stimulus, t_percept=times), 2) / FRAMES
    gap = np.abs(
        model.predict_percept(stimulus, t_percept=times).data[..., 0]
        - simulator(torch.from_numpy(values))[0, 0].numpy()
    )
    print(f"1,024 phosphenes, batch 32: {ours:.3f} ms a frame; pulse2percept {theirs:.2f} ms; {theirs / ours:.0f}x")
    print(f"largest difference between the two pictures: {gap.max():.1e}")


def large(smallest: float, largest: float) -> dict[str, float]:
    rng = np.random.default_rng(0)
    patient = phosight.PhospheneMap(*rng.uniform(-8, 8, (2, 10_000)), rng.uniform(smallest, largest, 10_000) / 64)
    simulator, values = phosight.GaussianSimulator(patient, 1024, FIELD), torch.rand(1, 10_000)
    return {"frames/s": round(1000 / milliseconds(lambda: simulator(values))), "MB": round(peak_megabytes())}


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(large(*map(float, sys.argv[1:]))))
    else:
        for sizes in ((0.5, 4), (1, 20)):
            print(f"10,000 phosphenes of sigma {sizes} px, 1024x1024: {apart(*sizes)}")
        against_pulse2percept()
