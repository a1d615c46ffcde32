"""The retinal simulator and real arrays. Expected figures are pulse2percept 0.11's, with its bundles turned over."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

import phosight
from phosight import PhosightError, RetinalSimulator, open_map
from phosight.deploy.describing import describe
from phosight.implant import retina
from phosight.implant.map_error import MapError
from phosight.simulators.bundles import Anatomy, bundles

FIELD = (-15.125, 15.125, -15.125, 15.125)
ARGUS = open_map("argus2")


def lit(*names, amplitude=1.0, among=ARGUS):
    return torch.tensor([[amplitude * (name in names) for name in among.names]])


def figures(percept):
    """Peak, sum and centroid of a percept on FIELD."""
    picture, degrees = percept[0, 0].double(), torch.linspace(-15, 15, percept.shape[-1]).double()
    centroid = picture.sum(0) @ degrees / picture.sum(), -picture.sum(1) @ degrees / picture.sum()
    return [float(value) for value in (picture.max(), picture.sum(), *centroid)]


def small(phosphenes=ARGUS, **options):
    return RetinalSimulator(phosphenes, 32, FIELD, **options)


@pytest.fixture(scope="module")
def standard():
    return RetinalSimulator(ARGUS, resolution=121, field=FIELD, rho=300, lam=500)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["A1"], (0.9974, 183.65, -10.182, 4.738)),
        (["F10"], (0.9963, 194.51, 8.728, -5.768)),
        (["C5", "C6"], (1.2607, 262.94, -0.098, 1.034)),
        (ARGUS.names, (1.7417, 7626.50, -0.199, -0.031)),
    ],
)
def test_it_gives_the_peers_percepts_upside_down(standard, names, expected):
    percept = standard.with_map(ARGUS.replace(y=-ARGUS.y))(lit(*names)).flip(2)
    assert figures(percept) == pytest.approx(expected, rel=3e-4, abs=1e-3)


def test_bundles_are_anatomical(standard):
    assert figures(standard(lit("A1"))) == pytest.approx((0.9921, 179.78, -10.163, 4.771), rel=3e-4, abs=1e-3)
    assert bundles(Anatomy("right", (15.5, 1.5)))[0][0] == 15.5 + 1.5j


@pytest.mark.parametrize(("eye", "disc"), [("right", 15.5 - 1.5j), ("left", -15.5 - 1.5j)])
def test_a_superior_electrode_is_seen_below_with_its_streak_away_from_the_disc(eye, disc):
    implant = open_map("argus2", eye=eye)
    index = implant.names.index("F8")
    place = complex(implant.x[index], implant.y[index])
    assert retina.to_retina(np.array(place)).imag == pytest.approx(1437.5, abs=0.01)
    *_, x, y = figures(RetinalSimulator(implant, 61, FIELD, rho=150, lam=1000)(lit("F8", among=implant)))
    assert y < -4
    assert abs(complex(x, y) - disc) > abs(place - disc) + 1


def test_a_left_eye_is_the_mirror_of_a_right_one():
    left, names = open_map("argus2", eye="left"), ("A1", "C4", "F9")
    assert torch.allclose(small(left)(lit(*names, among=left)).flip(3), small()(lit(*names)), atol=5e-4)
    assert torch.equal(small(left)(lit(*names)), small(eye="left")(lit(*names)))


def test_the_biphasic_form_gives_the_peers_percept_and_nothing_under_threshold():
    simulator = RetinalSimulator(ARGUS.replace(y=-ARGUS.y), 121, FIELD, biphasic=True)
    assert figures(simulator(lit("C5", amplitude=2)))[:2] == pytest.approx((0.6243, 146.37), rel=3e-4)
    assert not simulator(lit(*ARGUS.names, amplitude=0.99)).any()
    assert simulator(lit("C5")).max() > 0.4


@pytest.mark.parametrize("seed", range(3))
def test_every_way_of_drawing_gives_one_percept(seed):
    rng = np.random.default_rng(seed)
    implant = open_map("argus1", implant_rotation=rng.uniform(-90, 90), implant_position=rng.uniform(-900, 900, 2))
    simulator = small(implant, biphasic=True, rho=rng.uniform(150, 500), lam=rng.uniform(100, 900))
    amplitudes = torch.tensor(rng.uniform(0, 3, (4, 16))).float()
    batch, general = simulator(amplitudes), simulator.step(amplitudes, pulse_width=torch.full((16,), 450.0))[0]
    assert torch.allclose(batch, general, atol=5e-4 * float(general.max()))
    assert torch.allclose(batch[:1], simulator(amplitudes[:1]), atol=1e-5)
    assert torch.allclose(batch, simulator(amplitudes.requires_grad_()), atol=1e-5)


def test_each_electrode_may_have_its_own_pulse():
    simulator, widths = small(biphasic=True), torch.linspace(250, 900, 60)
    own = simulator.step(lit("F10", amplitude=2), pulse_width=widths, frequency=widths / 10)[0]
    assert torch.allclose(own, simulator.step(lit("F10", amplitude=2), pulse_width=900, frequency=90)[0], atol=1e-3)
    assert own.sum() > 2 * simulator(lit("F10", amplitude=2)).sum()


@pytest.mark.parametrize("options", [{}, {"biphasic": True}, {"rho": 40}])
def test_gradients_reach_the_stimulation_rho_and_lam(options):
    simulator = small(open_map("argus1"), **options).double().requires_grad_()
    amplitudes = (1.2 + torch.rand(1, 16, generator=torch.Generator().manual_seed(0))).double().requires_grad_()
    simulator(amplitudes).square().sum().backward()
    for value, change in ((amplitudes, 1e-3), (simulator.rho, 0.25), (simulator.lam, 0.25)):
        losses = []
        with torch.no_grad():
            for step in (change, -2 * change):
                value += step
                losses.append(float(simulator(amplitudes).square().sum()))
            value += change
        assert float(value.grad.sum()) == pytest.approx((losses[0] - losses[1]) / (2 * change), rel=0.02)


@pytest.mark.parametrize("biphasic", [False, True])
def test_it_keeps_the_promises_of_a_simulator(biphasic):
    phosight.check_simulator(small(biphasic=biphasic))


def test_a_moved_simulator_keeps_its_fitted_constants_and_shares_its_tables():
    simulator = small()
    simulator.lam.fill_(800)
    assert torch.equal(simulator(lit("B2")), small(lam=800)(lit("B2")))
    moved = simulator.with_map_error(MapError(position_error=0.5), np.random.default_rng(0))
    assert torch.equal(moved(lit("B2")), small(moved.map, lam=800)(lit("B2")))
    assert moved.axons.sensitivity.data_ptr() == simulator.axons.sensitivity.data_ptr()


@pytest.mark.parametrize(
    ("layout", "count", "first", "last", "simulator"),
    [
        ("argus1", 16, ("A1", -1200 - 1200j), "D4", "retinal"),
        ("Argus2", 60, ("A1", -2587.5 - 1437.5j), "F10", "retinal"),
        ("argus2,pitch=525", 60, ("A1", -2362.5 - 1312.5j), "F10", "retinal"),
        ("alpha-ims", 1500, ("A1", -1368 - 1368j), "AM37", "gaussian"),
        ("alpha-ams", 1600, ("A1", -1365 - 1365j), "AN40", "gaussian"),
        ("prima", 378, ("A5", -562.9 - 875j), "S18", "gaussian"),
        ("bvt24", 35, ("C1", 1275 + 1520j), "R2", "gaussian"),
    ],
)
def test_arrays_have_their_names_and_places(layout, count, first, last, simulator):
    implant = open_map(layout)
    assert (len(implant), implant.names[0], implant.names[-1], implant.simulator) == (count, first[0], last, simulator)
    assert retina.to_retina(implant.x + 1j * implant.y)[0] == pytest.approx(first[1], abs=0.1)


def test_an_array_is_turned_and_then_moved():
    implant = open_map("argus1", implant_rotation=90, implant_position="100,-50")
    assert retina.to_retina(implant.x + 1j * implant.y)[0] == pytest.approx(1300 - 1250j, abs=0.01)
    orion = open_map("orion")
    assert (orion.names[::59], orion.cortex_x[0], orion.simulator) == (["96", "37"], pytest.approx(8.45), "cortical")


def test_a_layout_brings_its_simulator_unless_another_is_named(tmp_path):
    describe("argus1", eye="left", out=tmp_path / "saved.csv", plot=tmp_path / "saved.png")
    model = phosight.load("threshold", map=tmp_path / "saved.csv", resolution=32, rho=200)
    assert (model.config.simulator, model.simulator.anatomy.eye, float(model.simulator.rho)) == ("retinal", "left", 200)
    assert model.field == open_map("argus1").view()
    assert phosight.load(model, biphasic=True).simulator.pulse.pulse_width == 450
    assert phosight.load(model, map="prima").config.simulator == "gaussian"
    assert phosight.load(model, map="grid:4x4").config.simulator == "retinal"
    dots = phosight.load("threshold", map="argus1", simulator="gaussian")
    assert phosight.load(dots, map="argus2").config.simulator == "gaussian"


def test_an_implant_object_is_a_map():
    electrodes = {"a": SimpleNamespace(x=280, y=560), "b": SimpleNamespace(x=0, y=0, activated=False)}
    implant = open_map(SimpleNamespace(electrodes=electrodes, eye="LE", thresholds={"a": 80}))
    assert (implant.names, implant.eye, implant.dead.tolist()) == (["a", "b"], "left", [False, True])
    assert (implant.x[0], implant.y[0], implant.threshold[0]) == pytest.approx((1.04, -2.08, 80), abs=0.01)
    model = phosight.load("threshold", map=SimpleNamespace(electrodes=electrodes), resolution=32)
    assert model.config.simulator == "retinal"


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("retina_x,retina_y\n-2705.94,0\n0,2705.94", {"eye": "left"}),
        ("Retinal X (mm);Retinal Y (mm);Eye\n-2,70594;0;OS\n0;2,70594;os", {}),
        ("x (µm),y (µm)\n-2705.94,0\n0,-2705.94", {"eye": "left", "y_down": True}),
    ],
)
def test_files_give_sites_on_the_retina(tmp_path, text, options):
    (tmp_path / "map.csv").write_text(text, encoding="utf-8")
    implant = open_map(tmp_path / "map.csv", **options)
    assert implant.x + 1j * implant.y == pytest.approx([-10, -10j], abs=1e-3)
    assert (implant.eye, implant.simulator) == ("left", "retinal")


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("x (um),y (um)\n2000,0\n2500,0", {}, "on the retina or on cortex"),
        ("retina_x,retina_y\n2,0\n2.5,1", {}, "ambiguous"),
        ("retina_x (mm),retina_y (mm)\n2000,0\n2500,1", {}, "over 90°"),
        ("retina_x,retina_y,eye\n200,0,left\n250,100,right", {}, "mixes"),
        ("retina_x,retina_y,eye\n200,0,left", {"eye": "right"}, "is of the left eye"),
        ("x (mm),y (mm)\n20,0\n25,0", {"simulator": "retinal"}, "lies on cortex"),
        ("x,y\n2,0\n3,0", {"implant_rotation": 10}, "cannot apply"),
    ],
)
def test_retina_and_cortex_are_never_confused(tmp_path, text, options, cause):
    (tmp_path / "map.csv").write_text(text)
    with pytest.raises(PhosightError, match=cause):
        phosight.load("threshold", map=tmp_path / "map.csv", **options)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"rho": 0.3}, "rho"),
        ({"optic_disc": "4205,407"}, "degrees"),
        ({"implant_position": "500"}, "more values"),
        ({"implant_position": (1e5, 0)}, "does not fit"),
        ({"pulse_width": 450}, "pulse_width"),
        ({"resolution": 4096}, "past the limit"),
        ({"map": "orion", "eye": "left"}, "lies on cortex"),
        ({"map": "prima", "lam": 800}, "--simulator retinal"),
        ({"map": 7}, "a map must be"),
    ],
)
def test_wrong_settings_are_refused(settings, cause):
    with pytest.raises(PhosightError, match=cause):
        phosight.load("threshold", **{"map": "argus2"} | settings)
