"""The cortical simulator against dynaphos: agreement, time and memory, on a CUDA device if there is one."""

import json
import sys
from collections.abc import Callable

import numpy as np
import torch
from timing import apart, median_and_range, milliseconds, peak_megabytes

TORCH_ALONE = peak_megabytes()
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
EDGE, ROUNDS = 8 * 256 / 255, 5
Step = Callable[[torch.Tensor], torch.Tensor]
# The published defaults, in the layout that dynaphos reads.
PARAMETERS = {
    "run": {"resolution": [256, 256], "view_angle": 16, "origin": [0, 0], "min_angle": 0.001, "fps": 35}
    | {"gpu": 0 if DEVICE.type == "cuda" else None}
    | {"print_stats": False, "seed": 42, "dtype": "float32", "use_gaussian_lut": False, "batch_size": 0},
    "display": {"screen_resolution": [1920, 1080], "screen_diagonal": 13.3, "dist_to_screen": 600},
    "sampling": {"sampling_method": "receptive_fields", "RF_size": 0.5, "stimulus_scale": 1e-4},
    "cortex_model": {"model": "dipole", "k": 17.3, "a": 0.75, "b": 120, "alpha": 0.95},
    "temporal_dynamics": {"trace_increase_rate": 13.95528162, "activation_decay_per_second": 1.234098e-4}
    | {"trace_decay_per_second": 0.99949191},
    "size": {"size_equation": "sqrt", "current_spread": 675e-6, "radius_to_sigma": 0.5},
    "thresholding": {"use_threshold": False, "rheobase": 23.9e-6, "activation_threshold": 9.141886e-8}
    | {"activation_threshold_sd": 6.715878e-8},
    "default_stim": {"pw_default": 170e-6, "freq_default": 300, "relative_stim_duration": 1},
    "brightness_saturation": {
        "use_brightness_saturation": True,
        "slope_brightness": 19152642.5,
        "cps_half": 1.05763133e-7,
    },
    "gabor": {"gabor_filtering": False, "gamma": 1.5},
}


def build(who: str, count: int) -> Step:
    """A function from µA (N,) to a picture with the top row first, which keeps its state."""
    import phosight

    patient = phosight.open_map(f"foveal:{count}")
    if who == "dynaphos":
        from dynaphos.simulator import GaussianSimulator
        from dynaphos.utils import Map

        peer = GaussianSimulator(PARAMETERS, Map(x=patient.x, y=patient.y))

        def peer_step(amplitude: torch.Tensor) -> torch.Tensor:
            if amplitude.requires_grad:
                # Its state would otherwise hold on to the last call's graph.
                peer.reset()
            return peer(amplitude * 1e-6).flip(0)

        return peer_step
    ours = phosight.CorticalSimulator(patient, 256, (-EDGE, EDGE, -EDGE, EDGE), "point", thresholds=False).to(DEVICE)
    state = None

    def step(amplitude: torch.Tensor) -> torch.Tensor:
        nonlocal state
        percept, after = ours.step(amplitude[None], state)
        state = after.detach()
        return percept[0, 0]

    return step


def measure(who: str, count: int) -> dict[str, float]:
    step, generator = build(who, count), torch.Generator().manual_seed(0)
    amplitude, backend = 1 + 127 * torch.rand(count, generator=generator).to(DEVICE), torch.get_device_module(DEVICE)

    def finished(work: Callable[[], object]) -> float:
        return milliseconds(lambda: (work(), backend.synchronize()), fewest=1)

    found = {
        "forward ms": finished(lambda: step(amplitude)),
        "with backward ms": finished(lambda: step(amplitude.clone().requires_grad_()).sum().backward()),
        "MB": backend.max_memory_allocated() / 2**20 if DEVICE.type == "cuda" else peak_megabytes() - TORCH_ALONE,
    }
    return {name: round(value, 3) for name, value in found.items()}


def agreement(least: float, count: int = 100) -> float:
    ours, peer = build("phosight", count), build("dynaphos", count)
    frames = torch.tensor(np.random.default_rng(0).uniform(least, 128, (100, count)), dtype=torch.float32).to(DEVICE)
    return max(float((ours(frame) - peer(frame)).abs().max()) for frame in frames)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(measure(sys.argv[1], int(sys.argv[2]))))
    else:
        for count in (100, 1000):
            # They take turns, so that a change in the machine's load meets both.
            rounds = [[apart(who, count) for who in ("phosight", "dynaphos")] for _ in range(ROUNDS)]
            for name in rounds[0][0]:
                ours, peer = np.array([[found[name] for found in pair] for pair in rounds]).T
                both = f"{np.median(ours):.2f} against {np.median(peer):.0f}"
                print(f"{count} phosphenes, {name}: {both}, {median_and_range(peer / ours)}")
        # Under the rheobase our phosphenes fade at their size, and dynaphos's shrink with the current.
        for least in (24, 0):
            print(f"largest difference over 100 frames of 100 phosphenes, from {least} µA: {agreement(least):.1e}")
