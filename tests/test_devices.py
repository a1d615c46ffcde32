"""What can be known about other devices without having one."""

from datetime import timedelta

import numpy as np
import pytest
import torch
from helpers import TINY
from torch.utils._python_dispatch import TorchDispatchMode

import phosight
from phosight.common import devices, processes, threads
from phosight.model.assembly import build_model, build_task
from phosight.model.setup import settle
from phosight.training.loop import Trainer

BANNED_ON_MPS = ("_aa", "adaptive_avg_pool", "grid_sampler_2d_backward", "ctc_loss")
SETTINGS = [
    {},
    {"viewer": "learned", "resolution": 50, "max_active": 9, "field": "-8,8,-6,7"},
    {"simulator": "cortical", "video": True, "data": "letters", "channels": 9, "max_current": 700, "costimulation": 1},
    {"task": "boundary", "viewer": "learned", "position_error": 0.1},
    {"networks": "paper", "width": None},
    {"encoder": "dither"},
]


class Watch(TorchDispatchMode):
    """Notes what MPS could not do with the tensors that are on the device."""

    def __init__(self):
        super().__init__()
        self.faults = set()

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        result = operation(*arguments, **keywords or {})
        tensors = [each for each in (*arguments, result) if isinstance(each, torch.Tensor) and each.is_meta]
        banned = any(word in operation.__name__ for word in BANNED_ON_MPS) or (keywords or {}).get("non_blocking")
        if tensors and (banned or any(tensor.dtype == torch.float64 for tensor in tensors)):
            self.faults.add(operation.__name__)
        return result


@pytest.mark.parametrize("settings", SETTINGS)
def test_a_training_step_keeps_to_its_device_and_to_what_mps_can_do(photos, settings):
    """The meta device holds no values, and refuses to mix with tensors left on the CPU."""
    setup = settle(TINY | {"data": photos} | settings, inherited={"variation": 0})
    model, task = build_model(setup), build_task(setup)
    trainer, batch = Trainer(model, task), setup.source().splits().training.draw(4, [0], 0)
    # Tables for the patient are worked out from values, on first use.
    for _ in range(TINY["steps"]):
        trainer.step(batch)
    patient, simulator = trainer._patient(np.random.default_rng(0), varied=True)
    model.to("meta")
    options = {"patient": patient.to("meta"), "simulator": simulator.to("meta")}
    with Watch() as watch:
        batch = batch.to(torch.device("meta"))
        for temperature in (0, model.encoder.last_temperature):
            perceived = trainer._perceive(batch.images, batch.fresh, {}, temperature=temperature, **options)
            judges = [trainer.objective.of_decoder] + [trainer.objective.of_encoder] * model.encoder.learns
            sum(judge(perceived, task.targets(batch), patient).total for judge in judges).backward()
    assert perceived.percept.is_meta and watch.faults == set()


def test_mps_keeps_the_usual_memory_layout():
    setup = settle(TINY | {"networks": "paper", "width": None, "precision": "bf16"})
    trainer = Trainer(build_model(setup), build_task(setup))
    assert not all(weight.is_contiguous() for weight in trainer.model.parameters())
    trainer.model, trainer.device = build_model(setup), torch.device("mps")
    trainer._use_channels_last()
    assert all(weight.is_contiguous() for weight in trainer.model.parameters())


def test_more_processes_than_gpus_share_them(monkeypatch):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)
    monkeypatch.setenv("LOCAL_RANK", "3")
    assert devices.pick_device("auto") == torch.device("cuda", 1)


@pytest.mark.parametrize(
    ("gpus", "has_nccl", "backend"), [(2, True, "cpu:gloo,cuda:nccl"), (1, True, "gloo"), (2, False, "gloo")]
)
def test_processes_ask_for_nccl_only_where_it_works_and_wait_for_the_slowest(monkeypatch, gpus, has_nccl, backend):
    asked = []
    for name in ("WORLD_SIZE", "LOCAL_WORLD_SIZE"):
        monkeypatch.setenv(name, "2")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(processes.dist, "is_nccl_available", lambda: has_nccl)
    monkeypatch.setattr(processes.dist, "init_process_group", lambda name, timeout: asked.extend([name, timeout]))
    for name in ("get_rank", "get_world_size"):
        monkeypatch.setattr(processes.dist, name, lambda: 1)
    processes.ProcessGroup.launched()
    assert asked[0] == backend and asked[1] > timedelta(days=7)


def test_a_run_from_another_device_compares_here(tmp_path, photos, notices):
    run = phosight.train(data=photos, out=tmp_path / "run", **TINY)
    manifest = run.path / "run.json"
    manifest.write_text(manifest.read_text().replace('"device": "cpu"', '"device": "mps"'))
    assert "threshold" in phosight.compare(run, rules="threshold", seeds=1)["encoders"]
    assert f"training on {devices.pick_device('auto')}" in notices()


def test_a_training_gives_up_threads_to_busy_programs_and_takes_them_back(monkeypatch, notices):
    samples = iter(map(threads._Sample, range(-9, 0), [0, 4, 5.1, 7.9, 11.8, 12.8], strict=False))
    monkeypatch.setattr(threads._Sample, "now", lambda: next(samples))
    counts = [4]
    monkeypatch.setattr(torch, "get_num_threads", lambda: counts[-1])
    monkeypatch.setattr(torch, "set_num_threads", counts.append)
    with threads.spare_cores_only() as adapt:
        for _ in range(5):
            adapt()
    assert counts == [4, 1, 3, 4, 1, 4] and notices().count("other programs are busy") == 1
