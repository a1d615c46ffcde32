"""The encoder, with its limits, as one ONNX file."""

import contextlib
import io
import json
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.fx import config as fx_config

from phosight.common import files
from phosight.common.errors import PhosightError, require_extra
from phosight.implant.field import Shape
from phosight.model.model import Model
from phosight.runs.loading import PERCEPT_ONLY, SCORING_ONLY, ModelSource, open_model, run_files

_AGREEMENT = 0.999
_CHECKED_IMAGES = 128
_STATE_NAMES = {"encoder": "state", "simulator": "simulator_state"}
_NEED_SIMULATOR = dict.fromkeys(PERCEPT_ONLY, "it needs --with-simulator")


class _Graph(nn.Module):
    """The model as a function of named tensors. A model for stills takes no state."""

    def __init__(self, model: Model, with_simulator: bool) -> None:
        super().__init__()
        self.model, self.with_simulator, self.is_video = model, with_simulator, model.config.dataset.video
        self.rest = {"encoder": model.encoder.rest(1), "simulator": model.simulator.rest(1) if with_simulator else None}
        self.carried = [part for part, state in self.rest.items() if state is not None and self.is_video]
        names = [_STATE_NAMES[part] for part in self.carried]
        self.inputs = ["image", *names]
        self.outputs = ["stimulation", *["percept"] * with_simulator, *(f"next_{name}" for name in names)]

    def examples(self, pictures: Tensor) -> tuple[Tensor, ...]:
        states = (state for part, state in self.rest.items() if part in self.carried and state is not None)
        return pictures, *(state.repeat_interleave(len(pictures), 0) for state in states)

    def forward(self, image: Tensor, *states: Tensor) -> tuple[Tensor, ...]:
        state = dict(zip(self.carried, states, strict=True))
        dt = 1 / self.model.config.dataset.fps if self.is_video else self.model.simulator.still_seconds
        if not self.with_simulator:
            stimulation, _, after, _ = self.model.encoder.encode(image, state.get("encoder"), dt)
            return (stimulation, after) if after is not None and self.carried else (stimulation,)
        stimulation, _, percept, state = self.model.perceive(image, state, dt)
        return stimulation, percept, *(state[part] for part in self.carried)


@torch.no_grad()
def export(
    run: ModelSource, *, out: files.PathLike, with_simulator: bool = False, overwrite: bool = False, **changes: Any
) -> Path:
    """Write the file, but only if ONNX Runtime then agrees with PyTorch on 99.9 % of electrode values."""
    require_extra("onnx", "onnx", "onnxruntime", "onnxscript")
    files.protect_inputs([Path(out).expanduser()], [changes.get("map"), *run_files(run)])
    path = files.unused(out, overwrite)
    refusing = {key: reason for key, reason in SCORING_ONLY.items() if key != "video"}
    model = open_model(run, changes, refusing=refusing | ({} if with_simulator else _NEED_SIMULATOR))
    if not model.encoder.exportable:
        raise PhosightError(
            f"the {model.config.choices.encoder} encoder runs outside PyTorch, so it cannot be exported"
        )
    graph = _Graph(model, with_simulator)
    examples = graph.examples(_test_pictures(model.encoder.shape).to(model.device))
    # An encoder prepares its tables for a patient on the first call, which must not be the traced one.
    model.encoder(examples[0][:1])
    content = _convert(graph, tuple(example[:3].clone() for example in examples), _metadata(model))
    _verify(content, graph, examples)
    files.write(path, content)
    return path


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Hold back the exporter's running commentary."""
    with contextlib.ExitStack() as stack:
        for logger in map(logging.getLogger, ("torch.onnx", "onnxscript")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        # Noting where each node came from takes time, and the notes are removed below.
        stack.callback(
            setattr, fx_config, "do_not_emit_stack_traces", getattr(fx_config, "do_not_emit_stack_traces", False)
        )
        fx_config.do_not_emit_stack_traces = True
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            yield


def _convert(graph: _Graph, examples: tuple[Tensor, ...], metadata: dict[str, Any]) -> bytes:
    import onnx

    batched = {0: torch.export.Dim("batch")}
    shapes = (batched, tuple(batched for _ in examples[1:])) if examples[1:] else (batched,)
    with _quietly():
        program = torch.onnx.export(
            graph.eval(), examples, input_names=graph.inputs, output_names=graph.outputs, dynamic_shapes=shapes
        )
    assert program is not None
    proto = program.model_proto
    # The exporter notes the source file of every node, which would pass on this machine's paths.
    for part in (proto.graph, *proto.graph.node, *proto.graph.value_info, *proto.graph.initializer):
        del part.metadata_props[:]
    onnx.helper.set_model_props(proto, {k: v if isinstance(v, str) else json.dumps(v) for k, v in metadata.items()})
    return proto.SerializeToString()


def _metadata(model: Model) -> dict[str, Any]:
    budget = model.encoder.patient.budget
    limits = {"levels": budget.top_level + 1, "max_amplitude": budget.full_scale, "max_active": budget.active}
    limits |= {"raster_groups": budget.groups, "channels": budget.channels}
    limits |= budget.limits.model_dump(include={"max_current", "max_charge"})
    described = {"electrodes": model.map.names, "field": list(model.field), "field_units": "degrees, x right, y up"}
    described |= {"groups": budget.group_names(model.map).tolist()}
    described |= {"units": budget.unit.replace("µ", "u") or "share of full brightness", "limits": limits}
    timing = ["fps", "pulse_width", "frequency"] if budget.unit else ["fps"] * model.config.dataset.video
    return described | {key: getattr(model.config, key) for key in timing}


def _test_pictures(shape: Shape) -> Tensor:
    """Smooth random scenes, which need no data at hand, and blank ones."""
    coarse = torch.rand(_CHECKED_IMAGES, 1, 9, 9, generator=torch.Generator().manual_seed(0))
    scenes = (1.6 * nn.functional.interpolate(coarse, shape, mode="bicubic") - 0.4).clamp(0, 1)
    scenes[-1] = 0
    return scenes


def _verify(content: bytes, graph: _Graph, examples: tuple[Tensor, ...]) -> None:
    import onnxruntime

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    for _ in range(1 + bool(graph.carried)):
        expected = graph(*examples)
        got = session.run(
            None, {name: value.numpy(force=True) for name, value in zip(graph.inputs, examples, strict=True)}
        )
        same = np.isclose(got[0], expected[0].numpy(force=True), atol=1e-4)
        if same.mean() < _AGREEMENT:
            raise PhosightError(f"export failed its check: only {same.mean():.2%} of electrode values match PyTorch")
        for name, ours, theirs in zip(graph.outputs, expected, got, strict=True):
            if not np.allclose(theirs[same.all(1)], ours.numpy(force=True)[same.all(1)], atol=1e-3):
                raise PhosightError(f"export failed its check: {name} does not match PyTorch")
        examples = (examples[0], *expected[len(expected) - len(graph.carried) :])
