import itertools
import shutil

import huggingface_hub
import numpy as np
import pytest
import torch
from helpers import TINY, source, untrained
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file, save_file
from torch.nn import functional

import phosight
from phosight.common.errors import PhosightError
from phosight.data.sets import Batch
from phosight.networks import resnet
from phosight.networks.pretrained import standardise
from phosight.tasks.base import Outcome
from phosight.tasks.mask import Mask, MaskScorer, MaskSettings
from phosight.training.loop import Trainer

WIDTHS = 4, 6, 8, 10
MASK = TINY | {"task": "mask"}


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    def refuse(*arguments):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *arguments: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    monkeypatch.setattr(resnet, "WIDTHS", WIDTHS)


@pytest.fixture
def backbone(tmp_path):
    """ResNet-18's published layout with a few random channels."""
    generator, tensors = torch.Generator().manual_seed(0), {}

    def add(convolution, norm, *shape):
        tensors[f"{convolution}.weight"] = torch.randn(shape, generator=generator) / np.prod(shape[1:]) ** 0.5
        for key, least in (("weight", 0.5), ("running_var", 0.5), ("bias", -0.3), ("running_mean", -0.5)):
            tensors[f"{norm}.{key}"] = least + torch.rand(shape[0], generator=generator)

    add("conv1", "bn1", WIDTHS[0], 3, 7, 7)
    for number, (before, width) in enumerate(itertools.pairwise([WIDTHS[0], *WIDTHS]), start=1):
        for block, layer in itertools.product((0, 1), (1, 2)):
            name, inputs = f"layer{number}.{block}", before if (block, layer) == (0, 1) else width
            add(f"{name}.conv{layer}", f"{name}.bn{layer}", width, inputs, 3, 3)
        if number > 1:
            add(f"layer{number}.0.downsample.0", f"layer{number}.0.downsample.1", width, before, 1, 1)
    save_file(tensors, tmp_path / "tiny.safetensors")
    return tmp_path / "tiny.safetensors"


@pytest.fixture(scope="module")
def squares(tmp_path_factory):
    """A dark square of class 3 and a bright one of class 7, anywhere on grey."""
    root, rng = tmp_path_factory.mktemp("squares"), np.random.default_rng(0)
    for number in range(80):
        labels = np.zeros((48, 48), np.uint8)
        for label, (top, left) in zip((7, 3), rng.integers(0, 30, (2, 2)), strict=True):
            labels[top : top + 18, left : left + 18] = label
        picture = np.select([labels == 3, labels == 7], [15, 240], 130).astype(np.uint8)
        Image.fromarray(picture).save(root / f"{number:02}.png")
        Image.fromarray(labels).save(root / f"{number:02}_seg.png")
    return root


def test_it_learns_to_light_the_chosen_class_alone(tmp_path, squares):
    settings = MASK | {"classes": "3", "backbone": "none", "steps": 60, "head_phase": 0.8}
    run = phosight.train(data=squares, out=tmp_path / "run", **settings)
    assert run.metrics["iou"] > 0.75 > 0.4 > run.metrics["constant_iou"]
    assert 0 < run.metrics["mse"] < 1
    picture = torch.full((1, 1, 32, 32), 0.5)
    picture[..., 4:16, 4:16], picture[..., 18:30, 18:30] = 0.06, 0.94
    lit = phosight.load(run).encoder(picture).view(8, 8) > 0
    assert lit[1:4, 1:4].sum() >= 8 and not lit[5:].any() and not lit[:, 5:].any()


def test_a_run_resumes_and_exports_without_its_backbone_file(tmp_path, photos, backbone, monkeypatch):
    settings = MASK | {"data": photos, "backbone": backbone, "steps": 8, "check_every": 2}
    whole, step = phosight.train(out=tmp_path / "whole", **settings), Trainer.step

    def interrupted(self, batch):
        if self.progress.step == 3:
            raise KeyboardInterrupt
        return step(self, batch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", interrupted)
        phosight.train(out=tmp_path / "broken", **settings)
    frozen = resnet.ResNet()
    frozen.load_pretrained(str(backbone))
    backbone.unlink()
    resumed = phosight.train(out=tmp_path / "broken", resume=True)
    torch.testing.assert_close(resumed.weights(), whole.weights(), rtol=0, atol=0)
    moved = shutil.move(resumed.path, tmp_path / "moved")
    torch.testing.assert_close(phosight.load(moved).encoder.head.features.state_dict(), frozen.state_dict())
    assert phosight.evaluate(moved) == pytest.approx(whole.metrics)
    pytest.importorskip("onnxscript")
    assert phosight.export(moved, out=tmp_path / "mask.onnx").exists()


def test_the_backbone_computes_what_the_published_layers_do(backbone):
    stored, images = load_file(backbone), torch.rand(2, 1, 64, 96, generator=torch.Generator().manual_seed(0))

    def layer(features, convolution, norm, stride=1):
        weight = stored[f"{convolution}.weight"]
        statistics = (stored[f"{norm}.{key}"] for key in ("running_mean", "running_var", "weight", "bias"))
        return functional.batch_norm(
            functional.conv2d(features, weight, None, stride, weight.shape[2] // 2), *statistics
        )

    features = functional.max_pool2d(layer(standardise(images).repeat(1, 3, 1, 1), "conv1", "bn1", 2).relu(), 3, 2, 1)
    expected = []
    for number, block in itertools.product((1, 2, 3, 4), (0, 1)):
        name, stride = f"layer{number}.{block}", 2 if number > 1 and block == 0 else 1
        inner = layer(features, f"{name}.conv1", f"{name}.bn1", stride).relu()
        if stride == 2:
            features = layer(features, f"{name}.downsample.0", f"{name}.downsample.1", 2)
        features = (features + layer(inner, f"{name}.conv2", f"{name}.bn2")).relu()
        expected.append(features)
    network = resnet.ResNet()
    network.load_pretrained(str(backbone))
    torch.testing.assert_close(network(images), expected[3::2], rtol=1e-4, atol=1e-4)


@given(st.integers(0, 2**32 - 1), st.floats(0.05, 0.95))
def test_the_scores_match_a_count_and_a_search_of_every_constant_picture(seed, share):
    wanted, lit = np.random.default_rng(seed).random((2, 5, 9)) < share
    wanted[0, 0] = True
    masks = functional.interpolate(torch.tensor(wanted).float().view(5, 1, 3, 3), scale_factor=12)
    scorer = MaskScorer(untrained(map="grid:3x3", size=36, encoder="threshold").encoder.patient.sites, False)
    for part in (slice(2), slice(2, 5)):
        scorer.add(Outcome(torch.tensor(lit[part]).float(), masks[part], masks[part]))
    constants = map(np.array, itertools.product([False, True], repeat=9))
    best = max((each & wanted).sum() / (each | wanted).sum() for each in constants)
    assert scorer.pooled() == pytest.approx({"iou": (lit & wanted).sum() / (lit | wanted).sum(), "constant_iou": best})


@pytest.mark.parametrize(
    ("classes", "shown"),
    [(None, [1, 8, 9]), (0, [0]), ("9, 8", [8, 9]), ("8 9,", [8, 9]), (range(8, 10), [8, 9]), (np.array([1]), [1])],
)
def test_classes_as_people_give_them(classes, shown):
    labels = torch.tensor([0, 1, 8, 9], dtype=torch.int32)
    mask = Mask(MaskSettings.parse({"classes": classes})).targets(Batch(labels, labels, labels=labels))
    assert labels[mask > 0].tolist() == shown


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"classes": "3,8,9"}, "no training photo shows class 8, 9: the training labels hold 0, 3, 7$"),
        ({"classes": "0,3,7"}, "would show everything"),
        ({"classes": "road"}, "classes must be numbers"),
        ({"classes": "3", "task": "boundary"}, "belongs to --task mask"),
        ({"backbone": "resnet50"}, "backbone must be resnet18, none or"),
        ({"backbone": "none", "encoder": "threshold"}, "backbone would have no effect"),
        ({"backbone": "resnet18"}, "could not download ResNet-18 .* --backbone FILE"),
    ],
)
def test_refusals(tmp_path, squares, settings, message):
    with pytest.raises(PhosightError, match=message):
        phosight.train(data=squares, out=tmp_path / "run", **MASK | settings)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("encoder", ["learned", "threshold"])
def test_a_wrong_class_leaves_no_folder(tmp_path, squares, encoder):
    with pytest.raises(PhosightError, match="shows class 9"):
        phosight.train(data=squares, classes=9, encoder=encoder, out=tmp_path / "run", **MASK | {"width": None})
    assert not (tmp_path / "run").exists()


def test_a_class_at_the_side_of_the_photos_is_found(tmp_path):
    labels = np.zeros((32, 64), np.uint8)
    labels[:, :14] = 5
    for number in range(6):
        Image.fromarray(labels + number).save(tmp_path / f"{number}.png")
        Image.fromarray(labels).save(tmp_path / f"{number}_seg.png")
    data = source(tmp_path, (32, 32), labelled=True).splits().training
    with pytest.raises(PhosightError, match=r"class 6: the training labels hold 0, 5$"):
        Mask(MaskSettings.parse({"classes": "5,6"})).check(data)


def test_another_network_is_refused_as_the_backbone(vgg, backbone, monkeypatch):
    monkeypatch.setattr(resnet, "WIDTHS", (8, 16, 32, 64))
    for file in (vgg, backbone):
        with pytest.raises(PhosightError, match="is not ResNet-18"):
            resnet.ResNet().load_pretrained(str(file))
