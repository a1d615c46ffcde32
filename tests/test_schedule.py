import json
import shutil
import tracemalloc

import numpy as np
import onnx
import pandas as pd
import pytest
import torch
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from typer.testing import CliRunner

import phosight
from phosight import Limits, PhosightError, PhospheneMap
from phosight.cli.commands import app
from phosight.deploy import scheduling
from phosight.implant import stimulation_tables
from phosight.implant.limits import Scale
from phosight.implant.stimulation_tables import stimulation_writer

LINE = PhospheneMap([0, 1, 2, 3], [0, 0, 0, 0], names=list("abcd"))


def groups_of(phosphenes, **limits):
    return Limits(**limits).budget(phosphenes, Scale()).group


def write_table(path, names, frames, values):
    with stimulation_writer(path, names) as add:
        for frame, row in zip(frames, values, strict=True):
            add(frame, np.asarray(row, np.float32))
    return path


@pytest.fixture
def without_report(monkeypatch):
    monkeypatch.setattr(scheduling, "write_report", lambda *_: None)


@pytest.fixture
def scheduled(tmp_path, without_report):
    def schedule(text, map=LINE, **settings):
        (tmp_path / "table.csv").write_text(text)
        out = phosight.schedule(tmp_path / "table.csv", map=map, out=tmp_path / "p.csv", overwrite=True, **settings)
        return pd.read_csv(out, dtype={"frame": str})

    return schedule


@pytest.mark.parametrize("side", [7, 8])
def test_two_groups_on_a_grid_are_a_chequerboard_in_any_order_of_rows(side):
    x, y = np.random.default_rng(0).permutation(np.indices((side, side)).reshape(2, -1), axis=1)
    group = groups_of(PhospheneMap(x, y), raster_groups=2)
    assert len(set((group + x + y) % 2)) == 1


@given(st.sampled_from(["grid:14x14", "foveal:300", "utah:3", "grid:20x20,dropout=0.2"]), st.integers(4, 7))
def test_groups_are_balanced_and_keep_neighbours_apart(layout, count):
    phosphenes = phosight.open_map(layout)
    budget = Limits(raster_groups=count, stimulator="cerestim96", units=5).budget(phosphenes, Scale())
    live = ~phosphenes.dead
    for part in (slice(None), live, *(live & (budget.stimulator == unit) for unit in set(budget.stimulator))):
        assert np.ptp(np.bincount(budget.group[part], minlength=count)) <= 1
    points, group = np.column_stack([phosphenes.x, phosphenes.y])[live], budget.group[live]
    assert (group[KDTree(points).query(points, 2)[1][:, 1]] == group).mean() < 0.25 / count


def test_saved_runs_can_rely_on_the_pattern():
    assert "".join(map(str, groups_of(phosight.open_map("grid:5x5"), raster_groups=3))) == "1202101102202100102122010"


def test_a_maps_wiring_reaches_the_limiter_the_graph_and_the_schedule(tmp_path, scheduled):
    wired = LINE.replace(group=[5, 5, 2, 2], channel=[7, 3, 96, 1])
    model = phosight.load("threshold", map=wired, channels=1, size=32)
    (sent,) = model.encoder(torch.ones(1, 1, 32, 32))
    assert sent[:2].sum() == sent[2:].sum() == 1
    graph = onnx.load(phosight.export(model, out=tmp_path / "e.onnx"))
    assert json.loads({each.key: each.value for each in graph.metadata_props}["groups"]) == [5, 5, 2, 2]
    pulses = scheduled("frame,a,b,c,d\nx,1,0,1,0", map=model, current=50)
    assert pulses[["electrode", "channel", "group"]].values.tolist() == [["c", 96, 2], ["a", 7, 5]]
    assert pulses.start_s.tolist() == [0, 0.001667]
    with pytest.raises(PhosightError, match=r"electrodes at once.*frame x"):
        scheduled("frame,a,b,c,d\nx,1,1,0,0", map=model, current=50)


@pytest.mark.parametrize(("channels", "units"), [([1, 97, 96, 192], [0, 1, 0, 1]), ([0, 95, 96, 1], [0, 0, 1, 0])])
def test_channels_say_which_stimulator(channels, units):
    budget = Limits(stimulator="cerestim96", units=2).budget(LINE.replace(channel=channels), Scale())
    assert budget.stimulator.tolist() == units


@pytest.mark.parametrize(
    ("wiring", "limits", "message"),
    [
        ({"group": [0, 1, 0, 1]}, {"raster_groups": 3}, "the map has 2"),
        ({"group": [0, 1, 0, np.nan]}, {}, "'d' has no group"),
        ({"group": [0, 1, 2, 3]}, {"frequency": 1000}, "map's 4 raster.*do not fit"),
        ({"channel": [1, 2, 2, 3]}, {"stimulator": "cerestim96"}, "channel 2"),
        ({"channel": [1, 2, 3, 97]}, {"stimulator": "cerestim96"}, "--units 2"),
    ],
)
def test_wiring_that_contradicts_the_settings_is_refused(wiring, limits, message):
    with pytest.raises(PhosightError, match=message):
        groups_of(LINE.replace(**wiring), **limits)


@pytest.mark.parametrize("version", [1, 2])
def test_old_runs_keep_their_groups_wherever_they_are_moved(version):
    model = phosight.load(ROOT / "tests" / f"format-{version}" / "run", raster_groups=3)
    for moved in (model, phosight.load(model, map="grid:9x9")):
        assert moved.encoder.patient.budget.group.tolist() == [each % 3 for each in range(len(moved.map))]


@given(st.integers(0, 999), st.integers(1, 7), st.integers(1, 6), st.sampled_from([50, 173.3, 300]), st.booleans())
def test_single_pulses_never_pass_a_limit(tmp_path_factory, seed, groups, channels, frequency, stills):
    folder, rng = tmp_path_factory.mktemp("pulses"), np.random.default_rng(seed)
    limits = {"raster_groups": groups, "channels": channels, "max_current": 150 + seed / 3, "max_charge": 18}
    patient = {"map": "foveal:40", "simulator": "cortical", "frequency": frequency, "size": 32}
    model = phosight.load("dither", **patient, **limits)
    sent = model.encoder(torch.tensor(rng.random((12, 1, 32, 32)), dtype=torch.float32)).numpy()
    times = seed + np.cumsum(rng.uniform(1.01, 4, 12) / frequency).round(6)
    frames = [f"{time}.png" if stills else f"{time:.6f}" for time in times]
    table = write_table(folder / "table.csv", model.map.names, frames, sent)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scheduling, "write_report", lambda *_: None)
        out = phosight.schedule(table, map=model, out=folder / "p.csv", rest=0 if stills else None)
    trains = pd.read_csv(out, dtype={"frame": str, "amplitude_ua": np.float32})
    wanted = [(frames[row], model.map.names[column], sent[row, column]) for row, column in np.argwhere(sent)]
    assert wanted and sorted(zip(trains.frame, trains.electrode, trains.amplitude_ua, strict=True)) == sorted(wanted)

    pulses = trains.loc[trains.index.repeat(trains.pulses)]
    onset = (pulses.start_s + pulses.groupby(level=0).cumcount() / pulses.frequency_hz).to_numpy()
    end = onset + (2 * pulses.phase_us + pulses.gap_us).to_numpy() * 1e-6
    at_once = (onset <= onset[:, None]) & (onset[:, None] < end)
    assert trains.pulses.min() >= 1 and at_once.sum(1).max() <= channels
    assert (at_once @ pulses.amplitude_ua.to_numpy(float)).max() <= limits["max_current"]
    assert (pulses.amplitude_ua * pulses.phase_us).max() / 1000 <= 18 * (1 + 1e-6)
    for name in set(pulses.electrode):
        assert (np.diff(np.sort(onset[pulses.electrode == name])) > 1 / frequency - 2e-6).all()
    if not stills:
        assert (np.searchsorted(times, onset + 2e-6) - 1 == pulses.frame.map(frames.index)).all()
    charge = (pulses.amplitude_ua * pulses.phase_us).groupby(pulses.electrode).sum() / 1e6
    reported = pd.read_csv(folder / "p-electrodes.csv", index_col=0).charge_uc
    np.testing.assert_allclose(reported, charge.reindex(reported.index, fill_value=0), rtol=1e-5)


@pytest.mark.parametrize(("fps", "frequency"), [(35, 300), (30, 300), (30, 30), (29.97, 30)])
def test_the_rate_holds_through_a_clip(scheduled, fps, frequency):
    rows = "".join(f"{frame / fps:.6f},40,40,40,40\n" for frame in range(300))
    trains = scheduled(f"frame,a,b,c,d\n{rows}", frequency=frequency, raster_groups=4)
    assert len(trains) == 1200
    np.testing.assert_allclose(trains.groupby("electrode").pulses.sum(), 300 / fps * frequency, rtol=0.025)


def test_stills_last_as_long_as_they_were_simulated(scheduled):
    table = "frame,a,b,c,d\n=x.png,40,0,0,0\ny.png,0,0,0,0\nz.png,0,61.5,0,0"
    assert scheduled(table).pulses.tolist() == [9, 9]
    assert scheduled(table, map=LINE.replace(threshold=30)).pulses.tolist() == [50, 50]
    assert scheduled(table, duration=0.1, rest=0.4).values.tolist() == [
        ["'=x.png", 0, "a", 1, 0, 40, 170, 53, 300, 30],
        ["z.png", 1, "b", 2, 0, 61.5, 170, 53, 300, 30],
    ]


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        ("x,0,0,0,0\ny,90,90,0,0", {"max_current": 150}, "total current.*frame y"),
        ("x,90,0,0,0", {"max_charge": 10}, "charge per phase.*frame x"),
        ("x,129,0,0,0", {}, "amplitude.*frame x"),
        ("x,50,50,0,0", {"max_active": 1}, "electrodes in a frame"),
        ("x,50,0,0,0", {"map": LINE.replace(dead=[1, 0, 0, 0])}, "dead.*frame x"),
        ("x,1,0.5,0,0", {}, "shares of full brightness.*--current"),
        ("x,1,0.5,0,0", {"current": 200}, "amplitude.*200 where 128"),
        ("x,80,0,0,0", {"current": 80}, "leave out --current"),
        ("x,50.5,0,0,0", {"stimulator": "cerestim96"}, "frame x.*steps of 1 µA"),
        ("x,50,0,0,0", {"stimulator": "cerestim96", "duration": 1}, "at most 255"),
        ("0.000,50,0,0,0\n0.001,50,0,0,0\n0.002,0,0,0,0", {}, "frame 0.001 lasts 1 ms"),
        ("0.0,50,0,0,0\n0.1,50,0,0,0", {"rest": 0}, "for stills"),
        ("x,50,0,0,0", {"frame": "y"}, "no frame 'y'"),
        ("x,50,0,0,0", {"raster_pattern": "sequential"}, "needs --raster-groups"),
        ("x,50,0,0,0", {"failure": 0.1}, "no effect"),
    ],
)
def test_what_cannot_be_delivered_is_refused_and_leaves_nothing(tmp_path, scheduled, rows, settings, message):
    with pytest.raises(PhosightError, match=message):
        scheduled(f"frame,a,b,c,d\n{rows}", **settings)
    assert [path.name for path in tmp_path.iterdir()] == ["table.csv"]


def test_limits_hold_as_stated_and_not_rounded_to_an_encoders_steps(scheduled):
    stated = {"stimulator": "cerestim96", "max_amplitude": 100, "max_current": 100}
    assert scheduled("frame,a,b,c,d\nx,100,0,0,0", **stated).amplitude_ua.tolist() == [100]
    many = "".join(f"x{level},{level},0,0,0\n" for level in range(30, 60))
    assert len(scheduled(f"frame,a,b,c,d\n{many}")) == 30


def test_memory_does_not_grow_with_the_trains(tmp_path, without_report, monkeypatch):
    monkeypatch.setattr(stimulation_tables, "_BLOCK_VALUES", 2000)
    phosphenes, peaks = phosight.open_map("grid:20x10"), []
    for frames in (30, 300):
        times, row = (f"{frame / 30:.6f}" for frame in range(frames)), np.full(200, 40)
        table = write_table(tmp_path / "table.csv", phosphenes.names, times, [row] * frames)
        tracemalloc.start()
        phosight.schedule(table, map=phosphenes, out=tmp_path / f"{frames}.csv")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 2e5


def test_from_a_picture_to_pulses_on_the_command_line(tmp_path):
    run = shutil.copytree(ROOT / "tests" / "format-2" / "run", tmp_path / "run")
    table = phosight.encode(run, ROOT / "tests" / "format-1" / "scene.png", out=tmp_path)
    command = ["schedule", str(table), "--map", str(run), "--out"]
    assert CliRunner().invoke(app, [*command, str(tmp_path / "pulses.csv")]).exit_code == 0
    header = "frame,start_s,electrode,channel,group,amplitude_ua,phase_us,gap_us,frequency_hz,pulses"
    assert (tmp_path / "pulses.csv").read_text().splitlines()[0] == header
    assert "Timing of frame scene.png" in (tmp_path / "pulses-report.html").read_text()
    for taken, flags in ((tmp_path / "pulses.csv", []), (table, ["--overwrite"]), (run / "map.csv", ["--overwrite"])):
        assert isinstance(CliRunner().invoke(app, [*command, str(taken), *flags]).exception, PhosightError)
