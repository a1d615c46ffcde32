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

from phosight.common import files
from phosight.common.errors import PhosightError, require_extra
from phosight.networks.model import Model, see
from phosight.training.assembly import Parts
from phosight.training.config import Config
from phosight.training.run_folder import Run

_AGREEMENT = 0.999
_CHECKED_IMAGES = 128


class _Graph(nn.Module):
    """The model as a function of named tensors."""

    def __init__(self, model: Model, with_simulator: bool, fading: bool) -> None:
        super().__init__()
        self.encoder, self.simulator = model.encoder, model.simulator if with_simulator else None
        self.states = ["state"] * (model.encoder.tissue is not None) + ["simulator_state"] * (with_simulator and fading)
        self.inputs = ["image", *self.states]
        self.outputs = ["stimulation", *["percept"] * with_simulator, *(f"next_{name}" for name in self.states)]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        given = dict(zip(self.inputs, inputs, strict=True))
        code = self.encoder.code(given["image"], given.get("state"))
        results = {"stimulation": code.stimulation, "next_state": code.state}
        if self.simulator is not None:
            percept, after = see(self.simulator, code.stimulation, given.get("simulator_state"))
            results |= {"percept": percept, "next_simulator_state": after}
        return tuple(result for name in self.outputs if (result := results[name]) is not None)


def export(
    run: files.PathLike,
    *,
    out: files.PathLike,
    with_simulator: bool = False,
    overwrite: bool = False,
    encoder: nn.Module | None = None,
    simulator: nn.Module | None = None,
    decoder: nn.Module | None = None,
    **changes: Any,
) -> Path:
    """Write the file, but only if ONNX Runtime then agrees with PyTorch on 99.9 % of electrode values."""
    require_extra("onnx", "onnx", "onnxruntime", "onnxscript")
    path = files.unused(out, overwrite)
    model, config = Run(run).open(Parts(encoder, simulator, decoder), **changes)
    if config.encoder == "canny":
        raise PhosightError("the Canny rule runs outside PyTorch, so it cannot be exported")
    graph = _Graph(model.requires_grad_(False), with_simulator, config.cortical and config.video).eval()
    pictures = _test_pictures(config)
    model.encoder(pictures[:1])
    examples = (pictures, *(torch.zeros(len(pictures), 2, len(model.map)) for _ in graph.states))
    content = _convert(graph, tuple(example[:3].clone() for example in examples), _metadata(model, config))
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
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            yield


def _convert(graph: _Graph, examples: tuple[Tensor, ...], metadata: dict[str, Any]) -> bytes:
    import onnx

    shapes = (tuple({0: torch.export.Dim("batch")} for _ in examples),)
    with _quietly():
        program = torch.onnx.export(
            graph, examples, input_names=graph.inputs, output_names=graph.outputs, dynamic_shapes=shapes
        )
    assert program is not None
    proto = program.model_proto
    # The exporter notes the source file of every node, which would pass on this machine's paths.
    for part in (proto.graph, *proto.graph.node, *proto.graph.value_info, *proto.graph.initializer):
        del part.metadata_props[:]
    onnx.helper.set_model_props(proto, {k: v if isinstance(v, str) else json.dumps(v) for k, v in metadata.items()})
    return proto.SerializeToString()


def _metadata(model: Model, config: Config) -> dict[str, Any]:
    budget = model.encoder.limiter.budget
    limits = {"levels": budget.top_level + 1, "max_amplitude": budget.full_scale, "max_active": budget.active}
    limits |= {"raster_groups": budget.groups, "channels": budget.active_per_group, "max_current": config.max_current}
    timing = config.model_dump(include={"fps", "pulse_width", "frequency"}) if config.cortical else {}
    described = {"electrodes": model.map.names, "field": list(model.field), "field_units": "degrees, x right, y up"}
    return described | {"units": "uA" if config.cortical else "share of full brightness", "limits": limits} | timing


def _test_pictures(config: Config) -> Tensor:
    """Smooth random scenes, which need no data at hand, and blank ones."""
    coarse = torch.rand(_CHECKED_IMAGES, 1, 9, 9, generator=torch.Generator().manual_seed(0))
    scenes = (1.6 * nn.functional.interpolate(coarse, config.shape, mode="bicubic") - 0.4).clamp(0, 1)
    scenes[-1] = 0
    return scenes


def _verify(content: bytes, graph: _Graph, examples: tuple[Tensor, ...]) -> None:
    import onnxruntime

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    for _ in range(1 + bool(graph.states)):
        expected = graph(*examples)
        got = session.run(None, {name: value.numpy() for name, value in zip(graph.inputs, examples, strict=True)})
        same = np.isclose(got[0], expected[0].numpy(), atol=1e-4)
        if same.mean() < _AGREEMENT:
            raise PhosightError(f"export failed its check: only {same.mean():.2%} of electrode values match PyTorch")
        for name, ours, theirs in zip(graph.outputs, expected, got, strict=True):
            if not np.allclose(theirs[same.all(1)], ours.numpy()[same.all(1)], atol=1e-3):
                raise PhosightError(f"export failed its check: {name} does not match PyTorch")
        examples = (examples[0], *expected[len(expected) - len(graph.states) :])
