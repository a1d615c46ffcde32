"""Checks that a simulator keeps the promises on which training and scoring rely."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from phosight.common.errors import PhosightError
from phosight.common.files import PathLike
from phosight.implant.layouts import open_map
from phosight.implant.map_error import MapError
from phosight.implant.phosphene_map import PhospheneMap
from phosight.simulators.base import Simulator
from phosight.simulators.own import as_simulator, inner_simulator

_BATCH = 3


def check_simulator(simulator: nn.Module, map: PathLike | PhospheneMap | None = None) -> None:
    """Raise a `PhosightError` that names what is wrong. A plain module that holds no simulator needs its `map`."""
    if not isinstance(simulator, nn.Module):
        raise PhosightError(f"a simulator must be a torch.nn.Module, not {type(simulator).__name__}")
    known = inner_simulator(simulator) or simulator
    phosphenes = getattr(known, "map", None) if map is None else open_map(map)
    if not isinstance(phosphenes, PhospheneMap):
        raise PhosightError("this module does not say which map it is for: pass map=, or subclass phosight.Simulator")
    name, promise = type(simulator).__name__, "it must take (batch, electrodes)"
    try:
        whole = as_simulator(simulator, phosphenes, phosphenes.view(getattr(known, "field", None)))
        shares = torch.rand(_BATCH, len(phosphenes), generator=torch.Generator().manual_seed(0))
        stimulation = (whole.scale.largest * (0.5 + 0.5 * shares) * (shares > 0.2)).to(whole.device)
        for promise, holds in _PROMISES.items():
            if not holds(whole, stimulation.clone()):
                raise PhosightError(promise)
    except PhosightError as error:
        raise PhosightError(f"{name}: {error}") from None
    except Exception as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        raise PhosightError(f"{name}: {promise}, but checking that raised {cause}") from error


def _close(first: Tensor, second: Tensor) -> bool:
    return torch.allclose(first, second, atol=1e-4 * float(first.detach().abs().max()) + 1e-12)


def _has_shape(simulator: Simulator, stimulation: Tensor) -> bool:
    percept = simulator(stimulation)
    return percept.ndim == 4 and percept.shape[:2] == (_BATCH, 1) and percept.dtype == torch.float32


def _is_light(simulator: Simulator, stimulation: Tensor) -> bool:
    percepts = simulator(torch.cat([stimulation, 0 * stimulation[:1]]))
    return bool(percepts.isfinite().all() and percepts.min() >= -1e-6)


def _leaves_input(simulator: Simulator, stimulation: Tensor) -> bool:
    before = stimulation.clone()
    simulator(stimulation)
    return torch.equal(before, stimulation)


def _responds(simulator: Simulator, stimulation: Tensor) -> bool:
    return not _close(simulator(stimulation), simulator(0 * stimulation))


def _repeats(simulator: Simulator, stimulation: Tensor) -> bool:
    percepts = []
    for _ in range(2):
        # Noise is allowed, so both calls get the same.
        with torch.random.fork_rng([]):
            percepts.append(simulator(stimulation))
    return _close(*percepts)


def _keeps_rows_apart(simulator: Simulator, stimulation: Tensor) -> bool:
    with torch.random.fork_rng([]):
        together = simulator(stimulation)
    with torch.random.fork_rng([]):
        beside_dark_rows = simulator(torch.cat([0 * stimulation[:-1], 0.7 * stimulation[-1:]]))
    with torch.random.fork_rng([]):
        beside_lit_rows = simulator(torch.cat([stimulation[:-1], 0.7 * stimulation[-1:]]))
    return _close(beside_lit_rows[-1], beside_dark_rows[-1]) and _close(together[0], beside_lit_rows[0])


def _passes_gradients(simulator: Simulator, stimulation: Tensor) -> bool:
    with torch.enable_grad():
        percept = simulator(stimulation.requires_grad_())
        if not percept.requires_grad:
            return False
        (gradient,) = torch.autograd.grad(percept.square().sum(), stimulation, materialize_grads=True)
    return bool(gradient.isfinite().all() and gradient.any())


def _has_plain_state(simulator: Simulator, stimulation: Tensor) -> bool:
    state = simulator.step(stimulation)[1]
    if state is None:
        return True
    if not isinstance(state, Tensor) or len(state) != _BATCH:
        return False
    with torch.random.fork_rng([]):
        from_none = simulator.step(stimulation)[0]
    with torch.random.fork_rng([]):
        return _close(from_none, simulator.step(stimulation, torch.zeros_like(state))[0])


def _follows_map(simulator: Simulator, stimulation: Tensor) -> bool:
    if not simulator.movable:
        return True
    moved = simulator.with_map_error(MapError(position_error=simulator.map.spacing), np.random.default_rng(0))
    return not _close(simulator(stimulation), moved(stimulation))


_PROMISES: dict[str, Callable[[Simulator, Tensor], bool]] = {
    "it must give float32 percepts of shape (batch, 1, height, width)": _has_shape,
    "it must not change the stimulation that it is given": _leaves_input,
    "its percepts must be finite and not negative": _is_light,
    'it must show something for stimulation in its units; if it takes currents, set unit = "µA"': _responds,
    "it must give the same percept when called again, so state belongs in what `step` returns": _repeats,
    "each row of a batch must get its own percept, whatever the other rows are": _keeps_rows_apart,
    "finite gradients must reach the stimulation, also where that is 0": _passes_gradients,
    "the state from `step` must be None or a tensor with the batch first, and zeros must mean rest": _has_plain_state,
    "it must draw the map that its constructor is given, or map error would have no effect": _follows_map,
}
