"""The retinal simulator against pulse2percept: agreement, time and memory.

Both get the same number of threads: one, unless OMP_NUM_THREADS says more. With one, time is CPU time.
"""

import json
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from timing import apart, peak_megabytes

import phosight

FIELD = (-15.125, 15.125, -15.125, 15.125)
THREADS = int(os.environ.get("OMP_NUM_THREADS", 1))
BATCH = 32


def peer(name: str, eye: str = "right", biphasic: bool = False, flipped: bool = False, **options: float) -> Any:
    """Its bundles are upside down, so to agree it needs the electrodes `flipped` too."""
    from pulse2percept.implants import retina as implants
    from pulse2percept.models.retina import AxonMapModel, BiphasicAxonMapModel

    implant = {"argus2": implants.ArgusII, "alpha-ims": implants.AlphaIMS}[name](eye=eye)
    for electrode in implant.electrodes.values() if flipped else ():
        electrode.y = -electrode.y
    with tempfile.TemporaryDirectory() as folder:
        options |= {"meridian_blend": 0, "n_threads": THREADS, "ignore_pickle": True}
        return (BiphasicAxonMapModel if biphasic else AxonMapModel)(
            implant, axon_pickle=f"{folder}/a", **options
        ).build()


def ours(name: str, eye: str = "right", resolution: int = 121, **options: float) -> phosight.RetinalSimulator:
    return phosight.RetinalSimulator(phosight.open_map(name, eye=eye), resolution, FIELD, **options)


def disagreement(name: str, eye: str, biphasic: bool, **options: float) -> float:
    """The largest difference as a share of the peak, over one electrode, a third of them, and all."""
    from pulse2percept.stimuli import BiphasicPulseTrain
    from pulse2percept.units import xTh

    theirs, simulator = peer(name, eye, biphasic, True, **options), ours(name, eye, biphasic=biphasic, **options)
    rng, count, worst = np.random.default_rng(0), len(simulator.map), 0.0
    for lit in (1, count // 3, count):
        amplitudes = (rng.permutation(count) < lit) * rng.uniform(*((1, 4) if biphasic else (0.1, 1)), count)
        stimulus, train = amplitudes, {}
        if biphasic:
            # The last pattern gives each electrode a pulse of its own.
            width, rate = (
                rng.uniform((200, 5), (900, 60), (count, 2)).T if lit == count else ([450] * count, [20] * count)
            )
            pulses = zip(simulator.map.names, rate, amplitudes, width, strict=True)
            stimulus = {each: BiphasicPulseTrain(f, a * xTh, t / 1000) for each, f, a, t in pulses if a}
            if lit == count:
                train = {"pulse_width": torch.tensor(width).float(), "frequency": torch.tensor(rate).float()}
        expected = theirs.predict_percept(stimulus).data[::-1].max(2)
        got = simulator.step(torch.tensor(amplitudes)[None], **train)[0][0, 0].numpy()
        worst = max(worst, float(np.abs(got - expected).max() / expected.max()))
    return worst


def least_milliseconds(work: Callable[[], object], budget: float = 1.5) -> float:
    clock, durations = time.process_time if THREADS == 1 else time.perf_counter, []
    while len(durations) < 2 or sum(durations) < budget:
        start = clock()
        work()
        durations.append(clock() - start)
    return 1000 * min(durations)


def speeds(name: str, batch: int) -> tuple[float, float]:
    """Milliseconds a frame, theirs and ours. They take a batch at its quickest, as the time steps of one stimulus."""
    from pulse2percept.stimuli import Stimulus

    theirs, simulator = peer(name), ours(name)
    frames = 0.1 + 0.9 * torch.rand(batch, len(simulator.map), generator=torch.Generator().manual_seed(0))
    times = np.arange(batch) if batch > 1 else None
    stimulus = Stimulus(frames.T.numpy(), electrodes=simulator.map.names, time=times)
    slow = least_milliseconds(lambda: theirs.predict_percept(stimulus, t_percept=times))
    return slow / batch, least_milliseconds(lambda: simulator(frames)) / batch


def training_memory(name: str, lam: float, biphasic: bool) -> dict[str, float]:
    simulator = ours(name, resolution=256, lam=lam, biphasic=biphasic).requires_grad_()
    amplitudes = simulator.scale.largest * torch.rand(8, len(simulator.map))
    simulator(amplitudes.requires_grad_()).square().sum().backward()
    return {"MB, the whole process": round(peak_megabytes())}


if __name__ == "__main__":
    torch.set_num_threads(THREADS)
    warnings.simplefilter("ignore")
    if sys.argv[1:2] == ["memory"]:
        print(json.dumps(training_memory(sys.argv[2], float(sys.argv[3]), sys.argv[4] == "True")))
        sys.exit()
    # First, while this process is small: a child's peak memory starts from its parent's.
    for case in (("argus2", 500, False), ("argus2", 1000, True), ("alpha-ims", 500, False), ("alpha-ims", 1000, True)):
        print("forward and backward, 256², batch 8 (map, lam, biphasic):", case, apart("memory", *case), flush=True)
    for eye in ("right", "left"):
        for biphasic in (False, True):
            for shape in ({"rho": 300, "lam": 500}, {"rho": 200, "lam": 1000}):
                found = disagreement("argus2", eye, biphasic, **shape)
                print(
                    f"argus2, {eye} eye, biphasic={biphasic}, {shape}: differs by {found:.1e} of the peak", flush=True
                )
    print(f"alpha-ims: differs by {disagreement('alpha-ims', 'right', False):.1e} of the peak")
    for name in ("argus2", "alpha-ims"):
        for batch in (1, BATCH):
            slow, quick = speeds(name, batch)
            print(f"{name}, batch {batch}: {slow:.1f} against {quick:.2f} ms a frame, {slow / quick:.0f}x", flush=True)
