import errno
import json
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
import torch
from helpers import ROOT, TINY, python

import phosight
from phosight import PhosightError
from phosight.runs import folder as run_folder
from phosight.training.loop import Trainer


def same_weights(first, second):
    ours, theirs = phosight.Run(first).weights(), phosight.Run(second).weights()
    return all(torch.equal(ours[name], theirs[name]) for name in ours)


def interrupt_at(monkeypatch, step):
    real = Trainer.step

    def stopping(self, batch):
        if self.progress.step == step:
            monkeypatch.undo()
            raise KeyboardInterrupt
        return real(self, batch)

    monkeypatch.setattr(Trainer, "step", stopping)


@pytest.mark.whole_runs
def test_letters_are_learned_upright(tmp_path):
    run = phosight.train(size=64, map="grid:16x16", steps=80, width=16, viewer="learned", out=tmp_path / "run")
    assert run.metrics["mse"] < 0.02 and run.metrics["active"] < 0.15
    assert run.metrics["readability"] > 0.7 and run.metrics["observer_accuracy"] > 0.4
    assert pd.read_csv(run.path / "per_image.csv")["mse"].mean() == pytest.approx(run.metrics["mse"])


def test_the_papers_sparsity_thins_the_code_without_killing_it(tmp_path):
    settings = TINY | {"recipe": "paper", "lr": 1e-3, "steps": 200, "check_every": 200, "map": "grid:16x16"}
    run = phosight.train(sparsity=0.08, out=tmp_path / "run", **settings)
    assert 0.02 < run.metrics["active"] < 0.3 and run.metrics["mse"] < 0.035


def test_training_under_a_cap_does_not_lean_on_electrodes_it_cannot_have(tmp_path, photos):
    run = phosight.train(data=photos, max_active=8, viewer="learned", out=tmp_path / "run", **TINY | {"steps": 300})
    model = phosight.load(run)
    images, encoder = model.setup.source().splits().training.draw(32, [0], 0).images, model.encoder
    assert encoder.encode(images, temperature=0.7).presence.sum(1).mean() == pytest.approx(8, abs=0.5)
    assert encoder(images).sum(1).tolist() == [8] * 32


def test_a_moved_run_gives_its_own_scores(run, tmp_path):
    moved = shutil.copytree(run, tmp_path / "moved")
    assert phosight.evaluate(moved) == pytest.approx(run.metrics)
    assert phosight.evaluate(moved, position_error=1, failure=0.5)["readability"] < run.metrics["readability"]
    assert set(re.findall(r'(?:src|href)="(\w*)', run.report.read_text())) == {"data"}


@pytest.mark.parametrize(
    "settings",
    [
        {"gain_drift": 0.2, "position_error": 0.2},
        {"networks": "paper", "restarts": 2, "width": None},
        {"optimiser": "adam"},
        {"simulator": "cortical", "video": True, "clip_seconds": 0.8, "data": "letters"},
    ],
)
def test_a_resumed_run_equals_an_uninterrupted_one(tmp_path, photos, monkeypatch, settings):
    settings = TINY | {"data": photos, "check_every": 2} | settings
    before = torch.get_rng_state()
    whole = phosight.train(out=tmp_path / "whole", **settings)
    assert torch.equal(before, torch.get_rng_state())
    interrupt_at(monkeypatch, 3)
    with pytest.raises(KeyboardInterrupt):
        phosight.train(out=tmp_path / "broken", **settings)
    with pytest.raises(PhosightError, match="has not finished"):
        phosight.load(tmp_path / "broken")
    with pytest.raises(PhosightError, match="another seed"):
        phosight.train(out=tmp_path / "broken", resume=True, seed=5)
    assert same_weights(whole, phosight.train(out=tmp_path / "broken", resume=True))


def test_a_kill_during_a_checkpoint_write(tmp_path, photos):
    settings = TINY | {"data": str(photos), "check_every": 2}
    script = f"""
import os, pathlib, signal, phosight
real = pathlib.Path.write_bytes
def write(path, content):
    if list(path.parent.glob("restart-*")):
        real(path, content[:100])
        os.kill(os.getpid(), signal.SIGKILL)
    return real(path, content)
pathlib.Path.write_bytes = write
phosight.train(out="killed", **{settings!r})
"""
    assert python("-c", script, cwd=tmp_path).returncode == -signal.SIGKILL
    resumed = phosight.train(out=tmp_path / "killed", resume=True)
    assert same_weights(resumed, phosight.train(out=tmp_path / "whole", **settings))


def test_a_full_disk_loses_nothing(tmp_path, photos, monkeypatch):
    real = Path.write_bytes

    def write(path, content):
        if list(path.parent.glob("restart-*")):
            real(path, content[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(path, content)

    monkeypatch.setattr(Path, "write_bytes", write)
    with pytest.raises(PhosightError, match="No space left"):
        phosight.train(data=photos, check_every=2, out=tmp_path / "run", **TINY)
    assert [path.name for path in (tmp_path / "run" / "checkpoints").iterdir()] == ["restart-0.safetensors"]
    monkeypatch.undo()
    assert phosight.train(out=tmp_path / "run", resume=True).finished


def test_a_diverging_loss_stops_and_keeps_the_checkpoint(tmp_path, photos):
    calls = iter(range(99))

    def loss(reconstruction, target):
        return (reconstruction - target).square().mean() * (1 if next(calls) < 3 else float("nan"))

    with pytest.raises(PhosightError, match="diverged by step 4"):
        phosight.train(data=photos, loss=loss, viewer="learned", check_every=2, out=tmp_path / "run", **TINY)
    assert phosight.Run(tmp_path / "run").checkpoint(0).exists()


def test_nothing_is_overwritten_or_shared(run, tmp_path, photos, monkeypatch):
    with pytest.raises(PhosightError, match="already exists"):
        phosight.train(data=photos, out=run, **TINY)
    with run_folder.claim(tmp_path / "busy"), pytest.raises(PhosightError, match="another process"):
        phosight.train(data=photos, out=tmp_path / "busy", **TINY)
    monkeypatch.chdir(tmp_path)
    assert [phosight.train(data=photos, **TINY).path.name for _ in range(2)] == [photos.name, f"{photos.name}-2"]


@pytest.mark.parametrize("name", ["run.json", "map.csv", "weights.safetensors"])
def test_a_truncated_run_is_refused(run, tmp_path, name):
    damaged = shutil.copytree(run, tmp_path / "copy") / name
    damaged.write_bytes(damaged.read_bytes()[:200])
    with pytest.raises(PhosightError, match="truncated"):
        phosight.load(damaged.parent)


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"format": 99}')
    with pytest.raises(PhosightError, match="newer"):
        phosight.load(tmp_path)


@pytest.mark.parametrize("version", range(1, run_folder.FORMAT + 1))
def test_every_format_opens_and_gives_the_same_stimulation_and_scores(version):
    folder = ROOT / "tests" / f"format-{version}"
    expected = pd.read_csv(folder / "expected.csv", index_col="frame").to_numpy("float32")
    run, scene = phosight.Run(folder / "run"), phosight.read_image(ROOT / "tests" / "format-1" / "scene.png", (32, 32))
    sent = phosight.load(run).encoder(scene)
    assert sent.tolist() == expected.tolist() and 0 < (sent > 0).float().mean() < 1
    assert phosight.evaluate(run)["mse"] == pytest.approx(run.metrics["mse"], rel=0.01)


def test_restarts_are_chosen_without_the_validation_data(tmp_path, photos):
    run = phosight.train(data=photos, restarts=3, readability=0, viewer="learned", out=tmp_path / "run", **TINY)
    last = pd.read_csv(run.path / "history.csv").groupby("restart")["tuning_loss"].last()
    assert last.nunique() == 3
    assert [row["restart"] for row in run.metrics["restarts"] if row["kept"]] == [last.idxmin()]


def test_early_stopping(tmp_path, photos):
    settings = TINY | {"steps": 50, "lr": 1e-30, "patience": 2, "check_every": 1, "viewer": "learned"}
    run = phosight.train(data=photos, out=tmp_path / "run", **settings)
    # The encoder's stage stops, and the decoder still gets its own.
    assert pd.read_csv(run.path / "history.csv")["step"].tolist() == [1, 2, 3, 4, 46, 47, 48, 49, 50]


def test_your_own_networks_still_meet_the_limits(tmp_path, photos):
    def parts():
        encoder = torch.nn.Sequential(torch.nn.Conv2d(1, 1, 4, 4), torch.nn.Flatten(), torch.nn.Softplus())
        return {"encoder": encoder, "decoder": torch.nn.Sequential(torch.nn.Conv2d(1, 1, 2, 2), torch.nn.Sigmoid())}

    run = phosight.train(data=photos, max_active=5, out=tmp_path / "run", **parts(), **TINY | {"width": None})
    with pytest.raises(PhosightError, match="encoder=Sequential"):
        phosight.load(run)
    assert phosight.evaluate(run, **parts()) == pytest.approx(run.metrics)
    assert run.metrics["active"] <= 5 / 64


def test_init_on_another_map_and_a_wide_field(run, tmp_path, photos):
    settings = {"map": "grid:12x6", "field": "-8,8,-5,5", "size": 32, "steps": 1, "lr": 1e-9}
    tuned = phosight.train(data=photos, init=run, out=tmp_path / "run", **settings)
    key = "encoder.network.from_features.weight"
    torch.testing.assert_close(tuned.weights()[key], run.weights()[key])
    assert phosight.load(tuned)(torch.zeros(1, 1, 20, 32)).shape == (1, 1, 20, 32)


def test_bf16_trains(tmp_path, photos):
    settings = TINY | {"data": photos, "steps": 60, "viewer": "learned", "precision": "bf16"}
    errors = pd.read_csv(phosight.train(out=tmp_path / "run", **settings).path / "per_image.csv")["mse"]
    pictures = torch.cat([phosight.read_image(path, (32, 32)) for path in (photos / "images" / "validation").iterdir()])
    assert errors.mean() < 0.5 * pictures.var((1, 2, 3)).mean(), "no better than each picture's own flat grey"


@pytest.mark.parametrize("restarts", [1, 2])
def test_two_processes_train_and_resume(tmp_path, photos, restarts, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    train = [*launch, "--rdzv-endpoint=127.0.0.1:0", "-m", "phosight", "train", "run.toml", "--out", "run"]
    settings = TINY | {"data": str(photos), "steps": 60, "check_every": 5, "restarts": restarts}
    (tmp_path / "run.toml").write_text("\n".join(f"{key} = {json.dumps(value)}" for key, value in settings.items()))
    with subprocess.Popen([sys.executable, *train], cwd=tmp_path, stderr=subprocess.DEVNULL) as first:
        while not (tmp_path / "run" / "checkpoints" / "restart-0.safetensors").exists():
            assert first.poll() is None
            time.sleep(0.02)
        first.terminate()
    assert not phosight.Run(tmp_path / "run").finished
    done = python(*train, "--resume", cwd=tmp_path)
    assert done.returncode == 0 and done.stdout.count("report:") == 1, done.stderr
    alone = phosight.train(out=tmp_path / "alone", **settings)
    # Restarts are shared out unchanged. In a single one, the leader would equal a lone process but for averaging.
    assert same_weights(tmp_path / "run", alone) == (restarts == 2)


def test_processes_average_their_tensors(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    (tmp_path / "mean.py").write_text(
        "import torch\nfrom phosight.common.processes import ProcessGroup\ngroup = ProcessGroup.launched()\n"
        "values = [torch.full((2, 2), 1.0 + group.rank), torch.tensor([10.0 * group.rank])]\n"
        "group.average(values)\nassert values[0].tolist() == [[1.5] * 2] * 2 and values[1].tolist() == [5]\n"
    )
    launch = ["--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2", "--rdzv-endpoint=127.0.0.1:0"]
    assert python("-m", "torch.distributed.run", *launch, "mean.py", cwd=tmp_path).returncode == 0


def test_a_run_begun_from_another_stands_alone(run, tmp_path, photos, monkeypatch):
    source, settings = (
        shutil.copytree(run, tmp_path / "source"),
        TINY | {"data": photos, "check_every": 2, "restarts": 2},
    )
    whole = phosight.train(init=source, out=tmp_path / "whole", **settings)
    interrupt_at(monkeypatch, 3)
    with pytest.raises(KeyboardInterrupt):
        phosight.train(init=source, out=tmp_path / "broken", **settings)
    shutil.rmtree(source)
    assert same_weights(whole, phosight.train(out=tmp_path / "broken", resume=True))
    assert phosight.compare(whole, seeds=1, rules="threshold")["encoders"].keys() == {"learned", "threshold"}
