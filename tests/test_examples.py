import runpy
import sys

import pandas as pd
import pytest
from helpers import ROOT


@pytest.fixture
def example(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run_example(name, steps):
        monkeypatch.setattr(sys, "argv", [name, str(steps)])
        return runpy.run_path(str(ROOT / "examples" / name))

    return run_example


def test_a_patients_map_gets_an_encoder_under_its_cap(example):
    run = example("patient_map.py", 10)["run"]
    assert len(run.map) == 48 and 0 < run.metrics["active"] <= 16 / 48 and run.metrics["readability"] > 0.4


def test_a_plain_module_with_its_own_loss_and_penalty(example):
    run = example("own_simulator.py", 10)["run"]
    assert run.manifest.own_parts.keys() == {"simulator", "loss", "penalties"} and run.metrics["readability"] > 0.6


@pytest.mark.parametrize(("name", "rule"), [("afterglow.py", "threshold"), ("outlines.py", "sobel")])
def test_a_new_part_trains_compares_and_encodes(example, name, rule):
    names = example(name, 40)
    assert names["run"].metrics["readability"] > 0.4
    assert names["results"]["encoders"][rule]["readability"] > 0.4
    assert pd.read_csv(names["table"]).shape == (1, len(names["run"].map) + 1)
