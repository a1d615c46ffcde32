import importlib.util
import json
import re
import sys

import pytest
from helpers import python

from phosight.cli import main


@pytest.fixture
def cli(monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["phosight", *map(str, arguments)])
        with pytest.raises(SystemExit) as exited:
            main()
        return exited.value.code, capsys.readouterr().out

    return call


def test_help_imports_nothing_heavy():
    done = python("-X", "importtime", "-m", "phosight", "train", "--help")
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "--max-active" in done.stdout and not imported & {"torch", "numpy", "pandas"}


def test_a_training_and_its_export_print_no_librarys_noise(photos, tmp_path):
    train = ["train", "--data", photos, "--steps", 2, "--map", "grid:6x6", "--set", "size=32", "--out", "run"]
    for command in (train, ["export", "run", "--out", "run.onnx"]):
        done = python("-m", "phosight", *command, cwd=tmp_path)
        assert done.returncode == 0 and not re.search(r"nanobind|triton|Warning|\.py:\d", done.stderr), done.stderr


def test_flags_override_the_file(cli, photos, tmp_path):
    (tmp_path / "run.toml").write_text(f"\ufeffdata = '{photos}'\r\nSize = 32\r\nsteps = 500\r\nmax-active = 3\r\n")
    code, said = cli("train", "run.toml", "--steps", 2, "--map", "grid:6x6", "--set", "width=16", "--out", "run")
    assert code == 0 and "report.html" in said
    scores = json.loads(cli("evaluate", "run", "--json", "--map", "utah:1")[1])
    assert scores.keys() >= {"mse", "ssim", "psnr", "active"} and 0 < scores["active"] <= 3 / 96


def test_map_command(cli, tmp_path):
    code, said = cli("map", "utah:1", "--hemisphere", "right", "--plot", "map.png", "--out", "map.csv")
    assert code == 0 and "0 upper right" in said and (tmp_path / "map.png").exists()
    assert "map read as: degrees, x to the right, y up" in cli("map", "map.csv")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --data nowhere", "nowhere does not exist"),
        ("train --data empty", "holds no images"),
        ("train --data broken", "cannot read image"),
        ("train typo.toml", "did you mean 'sparsity'"),
        ("train --sparsity 2", "less than 1"),
        ("train --steps many", "valid integer"),
        ("train --max-active 120%", "percentage"),
        ("train --field 1,2,3", "four numbers"),
        ("train --field 50,60,50,60", "no live phosphene"),
        ("train --map hexagon", "neither a file nor a layout"),
        ("train --task boundary", "labelled folder"),
        ("train --resolution 99999", "4096"),
        ("evaluate empty", "not a run folder"),
        ("reproduce 3 --out runs", "needs --data"),
    ],
)
def test_mistakes_get_one_line_before_anything_is_written(cli, tmp_path, arguments, message):
    for folder in ("empty", "broken"):
        (tmp_path / folder).mkdir()
    (tmp_path / "broken" / "a.png").write_text("not a picture")
    (tmp_path / "typo.toml").write_text("sparsty = 0.1")
    error, _ = cli(*arguments.split())
    assert message in error and "\n" not in error and not (tmp_path / "runs").exists()


def test_a_missing_extra_names_its_install_command(cli, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda *_: None)
    assert 'pip install ".[studio]"' in cli("studio")[0]
