"""Limits in real units, and thresholds that mean what was measured."""

import shutil

import numpy as np
import pytest
import torch
from helpers import ROOT, TINY, untrained
from hypothesis import given
from hypothesis import strategies as st

import phosight
from phosight import CorticalSimulator, PhosightError, PhospheneMap
from phosight.deploy.describing import describe
from phosight.implant.map_files import map_csv

FIELD = (-8, 8, -8, 8)
WHITE = np.full((32, 32), 255, np.uint8)


def measured(thresholds, **columns):
    row, column = np.divmod(np.arange(len(thresholds)), 8)
    return PhospheneMap(1 + column / 2, 1 + row / 2, threshold=thresholds, **columns)


def is_seen(simulator, amplitude, seconds=0.166, frames=1, **pulse):
    state, light = None, 0
    for _ in range(frames):
        percept, state = simulator.step(torch.tensor([[float(amplitude)]]), state, seconds / frames, **pulse)
        light += percept.sum()
    return bool(light > 0)


@pytest.mark.whole_runs
def test_charge_is_counted_with_the_pulse_of_the_simulator_that_is_passed(tmp_path, photos):
    def simulator():
        return CorticalSimulator(phosight.open_map("foveal:60"), 64, pulse_width=400)

    settings = TINY | {"map": None, "data": photos, "max_charge": 15}
    run = phosight.train(simulator=simulator(), out=tmp_path / "run", **settings)
    for model in (phosight.load(run), phosight.load(run, simulator=simulator())):
        assert 13 < phosight.Stream(model)(WHITE).stimulation.max() * 400 / 1000 <= 15
    assert "400 µs" in run.report.read_text()
    with pytest.raises(PhosightError, match="disagrees with the 400"):
        phosight.train(simulator=simulator(), pulse_width=170, out=tmp_path / "other", **settings)


def test_a_pulse_width_in_milliseconds_is_refused():
    simulator = CorticalSimulator(measured([40]), 32)
    for call in (
        lambda: untrained(simulator="cortical", pulse_width=0.17),
        lambda: CorticalSimulator(measured([40]), pulse_width=0.17),
        lambda: simulator.step(torch.ones(1, 1), pulse_width=0.17),
    ):
        with pytest.raises(PhosightError, match="write 170"):
            call()


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"map": "foveal:1000"}, "--units 11"),
        ({"max_amplitude": 500}, "more than the 215"),
        ({"frequency": 1}, "4 to 5000 Hz"),
        ({"pulse_width": 20}, "under 44"),
    ],
)
def test_what_a_cerestim_cannot_deliver_is_refused(limits, message):
    with pytest.raises(PhosightError, match=message):
        untrained(**{"simulator": "cortical", "stimulator": "cerestim96", "map": "utah:1"} | limits)


@pytest.mark.parametrize("limits", [{"levels": 10}, {"max_charge": 18}, {"max_amplitude": 215}])
def test_a_cerestim_gives_whole_microamps_and_16_channels_a_unit(limits):
    preset = {"simulator": "cortical", "stimulator": "cerestim96", "raster_groups": 1, "thresholds": False}
    sent = phosight.Stream("threshold", map="utah:2", units=2, **preset, **limits)(WHITE).stimulation
    assert sent.max() > 100 and not (sent % 1).any() and (sent.reshape(2, 96) > 0).sum(1).tolist() == [16, 16]


@pytest.mark.whole_runs
def test_a_report_and_simulate_state_the_runs_own_limits(tmp_path, photos, notices):
    limits = {"max_amplitude": 80, "levels": 5, "max_active": 9, "max_current": 500, "max_charge": 14}
    run = phosight.train(data=photos, simulator="cortical", out=tmp_path / "run", **TINY | limits)
    assert "5 levels, counting off, up to 80 µA" in run.report.read_text() and "128" not in str(
        phosight.load(run).encoder.patient.budget
    )
    (tmp_path / "a.csv").write_text(f"frame,{','.join(run.map.names)}\nfine,80{',0' * 63}\nstrong{',900' * 64}\n")
    phosight.simulate(tmp_path / "a.csv", map=run, out=tmp_path / "out")
    passed = [line.split("exceeds a limit: ")[1] for line in notices().splitlines() if "exceeds a limit" in line]
    assert [line.split(":")[0] for line in passed] == [
        "electrodes in a frame",
        "amplitude (µA)",
        "charge per phase (nC)",
        "total current at once (µA)",
    ]
    assert "up to 153 where 14 is allowed, first in frame strong" in passed[2]


@given(
    st.floats(10, 120),
    st.integers(1, 90),
    st.sampled_from([(170, 300, 166), (100, 200, 250), (400, 50, 40), (170, 300, 1000)]),
)
def test_a_threshold_is_where_its_train_is_just_seen_at_any_frame_rate(threshold, frames, train):
    width, rate, duration = train
    patient = measured([threshold], threshold_pulse_width=width, threshold_frequency=rate, threshold_duration=duration)
    simulator, frames = CorticalSimulator(patient, 16, pulse_width=width, frequency=rate), frames + duration // 20
    assert [is_seen(simulator, share * threshold, duration / 1000, frames) for share in (0.99, 1.01)] == [False, True]
    assert [bool(simulator(torch.tensor([[share * threshold]])).any()) for share in (0.99, 1.01)] == [False, True]


def test_thresholds_fall_as_pulses_widen():
    patient, least = measured([39]), []
    for width in (100, 170, 400, 800):
        built, told = CorticalSimulator(patient, 16, pulse_width=width), CorticalSimulator(patient, 16)
        least.append(next(current for current in range(24, 99) if is_seen(built, current + 0.1)))
        assert is_seen(told, least[-1] + 0.1, pulse_width=width) and not is_seen(told, least[-1] - 1, pulse_width=width)
    assert least[0] > least[1] == 39 > least[2] > least[3]
    assert is_seen(CorticalSimulator(measured([90]), 16), 100, seconds=2, frames=70)


def test_human_thresholds_are_all_used_and_those_out_of_reach_are_named(tmp_path, photos, notices):
    (tmp_path / "map.csv").write_text(map_csv(measured([*np.linspace(30, 100, 63), 140])))
    run = phosight.train(
        data=photos, simulator="cortical", out=tmp_path / "run", **TINY | {"map": tmp_path / "map.csv"}
    )
    named = "1 cannot be lit by the 128 µA that the limits allow: e64"
    assert named in notices() and named in describe(tmp_path / "map.csv")
    assert "every usable electrode can be lit" in describe(tmp_path / "map.csv", max_amplitude=150)
    model = phosight.load(run)
    model.encoder.network.output.bias[0] = 5
    sent = model.encoder(torch.ones(1, 1, 32, 32))[0]
    assert (sent[:63] > torch.tensor(model.map.threshold[:63])).all() and sent[63] == 0


@pytest.mark.parametrize("patient", ["foveal:64", measured(np.linspace(30, 100, 64))])
def test_a_video_encoder_uses_as_many_electrodes_at_any_frame_rate(video_run, patient):
    stream, counts = phosight.Stream(video_run, map=patient, channels=64, max_current=9000), []
    for fps in (10, 30, 60):
        stream.reset()
        counts.append(np.mean([(stream(WHITE, 1 / fps).stimulation > 0).sum() for _ in range(fps // 2)]))
    assert min(counts) > max(0.9 * max(counts), 45)


@pytest.mark.parametrize("thresholds", [True, False])
def test_a_phosphene_fades_when_its_current_stops(thresholds):
    simulator = CorticalSimulator(PhospheneMap([6], 0, threshold=30), 128, FIELD, thresholds=thresholds)
    light = simulator(torch.tensor([100.0] * 6 + [0] * 30).view(1, -1, 1)).sum((2, 3, 4))[0]
    assert light[5] > light[6] > 0.4 * light[5] and (light[6:12].diff() < 0).all() and light[-1] == 0


def test_a_measured_size_holds_at_its_current():
    patient = PhospheneMap([-4, 4, 0], 0, [0.2, 1, 0.5], sigma_current=[np.nan, np.nan, 25 * 4 * 4])
    percepts = CorticalSimulator(patient, 256, FIELD, thresholds=False)(100 * torch.eye(3))
    sigma = (percepts.sum((1, 2, 3)) / 0.5245 / 16**2 / (2 * np.pi)).sqrt()
    np.testing.assert_allclose(sigma, [0.2, 1, 0.25], rtol=5e-3)


def test_an_older_run_with_its_pulse_width_in_milliseconds_opens_within_its_charge(tmp_path):
    manifest = shutil.copytree(ROOT / "tests" / "format-2" / "run", tmp_path / "run") / "run.json"
    manifest.write_text(manifest.read_text().replace('"pulse_width": 170.0', '"pulse_width": 0.17, "max_charge": 17'))
    assert phosight.Stream(manifest.parent)(WHITE).stimulation.max() == pytest.approx(100)


def test_drawn_thresholds_are_not_passed_off_as_the_patients(tmp_path):
    (tmp_path / "map.csv").write_text("x,y,threshold (uA),dead\n1,1,40,0\n2,1,,0\n1,2,,0\n2,2,,1\n")
    assert "2 electrodes have no measured threshold" in describe(tmp_path / "map.csv")
    assert "drawn" not in describe(tmp_path / "map.csv", thresholds=False)
