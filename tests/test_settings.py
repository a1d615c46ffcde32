"""A setting is applied or refused, never ignored."""

import hashlib
import itertools
import typing

import numpy as np
import pytest
import torch
from helpers import TINY, scene
from PIL import Image

import phosight
from phosight import PhosightError
from phosight.common.settings import Settings
from phosight.deploy import onnx_export
from phosight.encoders import ENCODERS
from phosight.encoders.paper import PaperEncoder
from phosight.model.config import Config
from phosight.simulators import SIMULATORS
from phosight.tasks import TASKS
from phosight.viewers import VIEWERS

OWNERS = [
    kind for kind in typing.get_type_hints(Config).values() if isinstance(kind, type) and issubclass(kind, Settings)
]
OWNERS += [registry[name].Settings for registry in (SIMULATORS, ENCODERS, VIEWERS, TASKS) for name in registry]
FIELDS = {key: field for kind in (*OWNERS, PaperEncoder.Settings) for key, field in kind.model_fields.items()}
# Limits bind only when they are tight, and some only beside another.
BASE = {"simulator": "cortical", "map": "utah:1", "channels": 20, "steps": 4}
OTHER_VALUES = {
    "map": "grid:5x5",
    "field": "-6,6,-6,6",
    "data": "letters",
    "simulator": "gaussian",
    "encoder": "threshold",
    "task": "boundary",
    "viewer": "learned",
    "recipe": "paper",
    "networks": "paper",
    "decoder": "paper",
    "stimulator": "cerestim96",
    "device": "mps" if torch.cuda.is_available() else "cuda",
    "precision": "fp32" if torch.cpu._is_avx512_bf16_supported() else "bf16",
    "sheet": "A",
    "where": "who=P1",
    "column": "a=x",
    "dials": {"amplitude": 0.8},
    "classes": "1",
    "vgg": "nowhere",
    "init": "nowhere",
    "backbone": "nowhere",
    **{"max_active": 3, "channels": 3, "max_current": 300, "max_charge": 18, "max_amplitude": 110, "levels": 3},
    **{"size": 40, "resolution": 48, "width": 24, "scales": 1, "steps": 5, "check_every": 1, "patience": 0},
    **{"decoder_phase": 0.75, "variation": 1, "temperature": 0.2, "restarts": 2, "raster_groups": 3, "frequency": 200},
    "raster_pattern": "sequential",
    "trace_tau": 0.02,
    "nonsense": 1,
}
# A still is one frame from rest. These act only on later frames, as the cases with a Stream show.
OVER_TIME = {"activation_tau", "trace_tau", "trace_rate"}


def other_value(key, config):
    if key in OTHER_VALUES:
        return OTHER_VALUES[key]
    field = FIELDS[key]
    present = getattr(config, key, field.default)
    if typing.get_origin(field.annotation) is typing.Literal:
        return next(value for value in typing.get_args(field.annotation) if value != present)
    if field.annotation is bool:
        return present is not True
    if not isinstance(present, int | float):
        return 2
    return present + 1 if field.annotation is int else 1.3 * present or 0.3


def digest(*arrays):
    return hashlib.sha256(b"".join(np.asarray(array).tobytes() for array in arrays)).hexdigest()


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def cortical(tmp_path_factory, photos):
    return phosight.train(data=photos, out=tmp_path_factory.mktemp("runs") / "cortical", **TINY | BASE)


@pytest.fixture
def entry_points(tmp_path, photos, monkeypatch, notices):
    """Each takes a model's source and some settings, and gives everything that a user would get."""
    folders = (tmp_path / str(number) for number in itertools.count())
    ramp = np.tile(np.linspace(90, 255, 64).astype(np.uint8), (64, 1))
    Image.fromarray(ramp).save(tmp_path / "ramp.png")
    names = phosight.open_map(BASE["map"]).names
    (tmp_path / "table.csv").write_text(f"frame,{','.join(names)}\na,{','.join(map(str, range(30, 126)))}\n")

    def stream(source, **settings):
        stream = phosight.Stream(source, **settings)
        return digest(*(part for dt in (None, None, 0.5, 0.5) for part in stream(ramp, dt)))

    def encode(source, **settings):
        return files_in(phosight.encode(source, tmp_path / "ramp.png", out=next(folders), **settings).parent)

    def simulate(source, **settings):
        said = len(notices())
        written = phosight.simulate(tmp_path / "table.csv", out=next(folders), **{"map": source} | settings)
        return files_in(written[0].parent), notices()[said:]

    def export(source, **settings):
        return phosight.export(source, out=next(folders), with_simulator=True, **settings).read_bytes()

    def trace(graph, examples, metadata):
        return f"{digest(*graph(*graph.examples(torch.ones_like(examples[0]))))}{metadata}".encode()

    monkeypatch.setattr(onnx_export, "_convert", trace)
    monkeypatch.setattr(onnx_export, "_verify", lambda *_: None)
    return {"Stream": stream, "encode": encode, "simulate": simulate, "export": export, "evaluate": phosight.evaluate}


def outcomes(call, config):
    """For each setting, the result of a call with another value of it, or "refused"."""
    found = {}
    for key in (*FIELDS, "nonsense"):
        try:
            found[key] = call(**{key: other_value(key, config)})
        except PhosightError as refusal:
            assert "\n" not in str(refusal)
            found[key] = "refused"
    return found


@pytest.mark.parametrize("entry", ["Stream", "encode", "simulate", "export", "evaluate"])
def test_every_setting_changes_the_result_or_is_refused(cortical, entry_points, entry):
    call, model = entry_points[entry], phosight.load(cortical)
    by_path = outcomes(lambda **setting: call(cortical, **setting), cortical.config)
    plain = call(cortical)
    unchanged = {key for key, result in by_path.items() if result == plain}
    assert unchanged <= (set() if entry == "Stream" else OVER_TIME)
    assert by_path["nonsense"] == by_path["steps"] == "refused" != by_path["max_active"]
    by_model = outcomes(lambda **setting: call(model, **setting), cortical.config)
    assert [key for key in by_path if by_model[key] != by_path[key]] == []
    assert call(model) == plain


def test_every_setting_changes_a_named_encoder_or_is_refused(entry_points):
    def call(**setting):
        return entry_points["Stream"]("dither", **BASE | {"steps": None, "size": 32, "dials": {"graded": 1}} | setting)

    plain, config = call(), phosight.load("dither", simulator="cortical", map=BASE["map"]).config
    assert [key for key, result in outcomes(call, config).items() if result == plain] == []


def test_every_setting_changes_a_training_or_is_refused(cortical, photos, tmp_path):
    folders = (tmp_path / str(number) for number in itertools.count())

    (with_black := tmp_path / "photos").mkdir()
    for number in range(12):
        Image.fromarray(scene(np.random.default_rng(number))[0] - 20).save(with_black / f"{number}.png")

    def train(**setting):
        setting = {"data": photos} if "data" in setting else setting
        run = phosight.train(out=next(folders), **TINY | BASE | {"data": with_black} | setting)
        return [(run.path / name).read_bytes() for name in ("weights.safetensors", "history.csv", "metrics.json")]

    plain = train()
    assert [key for key, result in outcomes(train, cortical.config).items() if result == plain] == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"depth": 2}, "belongs to --task perceptual"),
        ({"crosstalk": True}, "--simulator cortical"),
        ({"pulse_width": 400}, "needs --simulator cortical"),
        ({"clip_seconds": 2}, "needs video = true"),
        ({"encoder": "dither", "sparsity": 0.1}, "needs an encoder that learns"),
        ({"encoder": "dither", "penalties": [torch.mean]}, "penalties cannot apply"),
        ({"estimator": "ste", "temperature": 0.5}, "needs estimator = relaxed"),
        ({"knows_cap": False}, "unknown setting"),
    ],
)
def test_a_refusal_says_what_the_setting_needs(tmp_path, settings, message):
    with pytest.raises(PhosightError, match=message):
        phosight.train(out=tmp_path / "run", **TINY | settings)


def test_a_loaded_model_takes_limits_and_is_left_as_it_was(run):
    model, white = phosight.load(run), np.full((32, 32), 255, np.uint8)
    assert phosight.Stream(model, max_active=5)(white).stimulation.sum() == 5
    assert phosight.Stream(model)(white).stimulation.sum() > 30


def test_a_sweep_does_not_reuse_runs_that_had_a_limit_since_removed(tmp_path, photos):
    text = f"data = '{photos}'\nsize = 32\nsteps = 2\nmap = 'grid:8x8'\n[sweep]\nseed = [0]\n"
    (tmp_path / "sweep.toml").write_text(f"max_active = 3\n{text}")
    phosight.sweep(tmp_path / "sweep.toml", out=tmp_path / "out")
    (tmp_path / "sweep.toml").write_text(text)
    with pytest.raises(PhosightError, match=r"another max_active \(3\)"):
        phosight.sweep(tmp_path / "sweep.toml", out=tmp_path / "out")
    (tmp_path / "sweep.toml").write_text(f"depth = 2\n{text}")
    with pytest.raises(PhosightError, match="depth would have no effect"):
        phosight.sweep(tmp_path / "sweep.toml", out=tmp_path / "other")


def test_a_runs_way_of_reading_maps_holds_for_another_map(tmp_path, photos, notices):
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).write_text("x,y,remark\n1,2,ok\n-1,3,ok\n0,1,ok\n")
    run = phosight.train(data=photos, y_down=True, out=tmp_path / "run", **TINY | {"map": tmp_path / "a.csv"})
    for source, name in itertools.product((run, phosight.load(run)), ("a.csv", "b.csv")):
        assert phosight.load(source, map=tmp_path / name).map.y.tolist() == [-2, -3, -1]
    assert phosight.load(run, map=tmp_path / "a.csv", y_down=False).map.y.tolist() == [2, 3, 1]
    assert len(phosight.load(run, map="grid:3x3").map) == 9
    said = len(notices())
    phosight.evaluate(run, map=tmp_path / "b.csv")
    assert "y down" in notices()[said:] and "ignored columns: remark" in notices()[said:]
