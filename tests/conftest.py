import logging
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import TINY, scene
from hypothesis import settings
from PIL import Image
from safetensors.torch import save_file

import phosight
from phosight.evaluation import scoring
from phosight.training import job

settings.register_profile("quick", max_examples=15, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
# Test processes run side by side, and more threads than cores slow PyTorch down many times over.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["PHOSIGHT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def notices(caplog):
    """What the test has logged so far, as one text. The command line's own handler ends with the test."""
    caplog.set_level(logging.INFO, "phosight")
    yield lambda: caplog.text
    logging.getLogger("phosight").handlers.clear()


@pytest.fixture(autouse=True)
def brief_runs(request, monkeypatch):
    """A run's report and its observer take longer than a tiny training, so only tests marked `whole_runs` get them."""
    if not request.node.get_closest_marker("whole_runs"):
        monkeypatch.setattr(job, "against_a_rule", lambda *_: "")
        monkeypatch.setattr(job, "write_report", lambda path, *_: path.touch())
        monkeypatch.setattr(scoring, "observer_accuracy", lambda *_: float("nan"))


@pytest.fixture(scope="session")
def photos(tmp_path_factory) -> Path:
    """A labelled folder laid out like ADEChallengeData2016."""
    root, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for split, count in (("training", 12), ("validation", 4)):
        for kind in ("images", "annotations"):
            (root / kind / split).mkdir(parents=True)
        for number in range(count):
            picture, labels = scene(rng)
            Image.fromarray(picture).save(root / "images" / split / f"{number:02}.jpg")
            Image.fromarray(labels).save(root / "annotations" / split / f"{number:02}.png")
    return root


@pytest.fixture(scope="session")
def vgg(tmp_path_factory) -> Path:
    """VGG-16's layout with a few random channels."""
    generator, tensors = torch.Generator().manual_seed(0), {}
    for index in (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28):
        tensors[f"features.{index}.weight"] = 0.25 * torch.randn(4, 4 if index else 3, 3, 3, generator=generator)
        tensors[f"features.{index}.bias"] = torch.full((4,), 0.1)
    path = tmp_path_factory.mktemp("vgg") / "vgg.safetensors"
    save_file(tensors, path)
    return path


@pytest.fixture(scope="session")
def run(tmp_path_factory, photos, private_cache):
    return phosight.train(data=photos, out=tmp_path_factory.mktemp("runs") / "tiny", max_active=40, **TINY)


@pytest.fixture(scope="session")
def video_run(tmp_path_factory, private_cache):
    settings = TINY | {"map": "foveal:80", "simulator": "cortical", "video": True, "clip_seconds": 0.6}
    return phosight.train(out=tmp_path_factory.mktemp("runs") / "video", channels=9, max_current=700, **settings)
