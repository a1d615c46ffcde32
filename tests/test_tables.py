import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.styles import Font

from phosight import PhosightError, PhospheneMap, open_map
from phosight.common import numerals
from phosight.deploy.describing import describe
from phosight.deploy.gaze import Gaze
from phosight.implant.map_files import map_csv
from phosight.implant.map_options import MapOptions
from phosight.implant.stimulation_tables import StimulationTable, stimulation_writer


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return tmp_path / "table.csv"

    return save


@pytest.fixture
def with_column(saved):
    def read(heading, first, second, **options):
        return PhospheneMap.read(saved(f"name;x;y;{heading}\nA;1;2;{first}\nB;3;1;{second}\n"), **options)

    return read


def workbook(tmp_path, rows, change=lambda sheet: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save(tmp_path / "map.xlsx")
    return tmp_path / "map.xlsx"


@pytest.mark.parametrize(
    "cells",
    [
        ("is_dead", 0, 1),
        ("isBroken", "", "x"),
        ("Disabled?", "FALSE", "TRUE"),
        ("bad channel", "no", "yes"),
        ("Exclude (y/n)", "n", "y"),
        ("enabled", 1, 0),
        ("Active", "yes", "no"),
        ("status", "good", "bad"),
        ("Electrode status", "", "broken"),
        ("dead;working", "0;1", "0;0"),
    ],
)
def test_dead_electrodes_under_any_name(with_column, cells):
    assert with_column(*cells).dead.tolist() == [False, True]


@pytest.mark.parametrize(
    ("cells", "attribute", "expected"),
    [
        (("Threshold current (uA)", 45, 60), "threshold", [45, 60]),
        (("thr_mA", "0,045", "0,06"), "threshold", [45, 60]),
        (("Min. current [µA]", 45, "60 µA"), "threshold", [45, 60]),
        (("thresh", "45uA", "0.06 mA"), "threshold", [45, 60]),
        (("threshold", "1 200", "1.200,5"), "threshold", [1200, 1200.5]),
        (("gain", "80%", "100 %"), "gain", [0.8, 1]),
        (("gain (%)", 80, "100%"), "gain", [0.8, 1]),
        (("FWHM (arcmin)", "141.29", "70.645"), "sigma", [1, 0.5]),
        (("threshold;Pulse width (ms)", "50;0,4", "50;"), "threshold_pulse_width", [400, 170]),
        (("threshold;Frequency (kHz)", "50;0,2", "50;"), "threshold_frequency", [200, 300]),
        (("threshold;train_duration_s", "50;0,5", "50;"), "threshold_duration", [500, 166]),
        (("diameter;size current (mA)", "1;0,08", "1;"), "sigma_current", [80, 100]),
        (("Channel no.", 7, 3), "channel", [7, 3]),
        (("raster_group", 1, ""), "group", [1, np.nan]),
    ],
)
def test_quantities_under_any_name_and_unit(with_column, cells, attribute, expected):
    np.testing.assert_allclose(getattr(with_column(*cells), attribute), expected, rtol=1e-4)


@pytest.mark.parametrize(
    "cells",
    [
        ("size (deg)", 1, 2),
        ("z", 4, -16),
        ("MNI_x", 4, -16),
        ("status", 0, 1),
        ("enabled", 1, ""),
        ("dead (1=alive)", 0, 1),
        ("not dead", 0, 1),
        ("threshold_day2", 40, 50),
        ("threshold (nC)", 40, 50),
        ("threshold", "0,04", "0,05"),
        ("threshold", 40, ">100"),
        ("I (uA)", 40, 50),
        ("max current", 40, 50),
        ("frequency", 40, 50),
        ("gain", 80, 100),
        ("gain (%)", "0,8", 1),
        ("orientation", "0,79", "2,36"),
        ("Subject ID", "S1", "S2"),
        ("session", 1, 2),
        ("hemisphere", "L", "R"),
        ("notes", "", "broken since May"),
    ],
)
def test_a_column_that_may_matter_is_refused_until_stated(with_column, cells):
    with pytest.raises(PhosightError, match=r"--column .*=") as refusal:
        with_column(*cells)
    assert cells[0] in str(refusal.value)
    assert with_column(*cells, column=f"{cells[0]}=ignore").ignored_columns == (cells[0],)


@pytest.mark.parametrize(
    ("first", "second", "meaning"),
    [(0, 1, "dead"), ("ja", "nein", "dead"), ("L", "R", "hemisphere"), ("P1", "P2", "part")],
)
def test_contents_give_a_column_away_under_any_heading(saved, first, second, meaning):
    path = saved(f"x,y,q,array\n1,1,{first},0\n2,1,{first},0\n3,1,{second},1\n")
    with pytest.raises(PhosightError, match=f'--column "q={meaning}'):
        PhospheneMap.read(path)
    assert PhospheneMap.read(path, column="q=ignore").ignored_columns == ("q", "array")


def test_stating_what_columns_mean(saved, with_column):
    path = saved("Electrode number,h,v,is_dead,T (mA),size,by\n17,1,2,0,0.045,0.8,me\n3,2,3,1,0.05,0.4,me\n")
    column = {"H": "x", "#3": "y", "t (ma)": "threshold", "size": "diameter (deg)"}
    patient = PhospheneMap.read(path, column=column)
    assert (patient.names, patient.dead.tolist(), patient.y.tolist()) == (["17", "3"], [False, True], [2, 3])
    np.testing.assert_allclose([patient.threshold, patient.sigma], [[45, 50], [0.2, 0.1]])
    assert "ignored columns: by" in describe(path, column=column)
    for wrong, message in (("nothing=ignore", "has only"), ("note=colour", "MEANING"), ("note=cortex x;", "not a num")):
        with pytest.raises(PhosightError, match=message):
            with_column("note", "a", "b", column=wrong)


def test_small_angles_need_a_unit(saved):
    path = saved("eccentricity,angle\n2,1.5707963\n3,3.1415927\n")
    with pytest.raises(PhosightError, match=r'--column "angle=angle \(rad\)"'):
        PhospheneMap.read(path)
    np.testing.assert_allclose(PhospheneMap.read(path, column="angle=rad").x, [0, -3], atol=1e-6)


@pytest.mark.parametrize("text", ["# x y sigma\n1.0 2.0 0.3\n2 3 0.4\n", "#  x (deg)  y (deg)\n7  1 2\n8\t2 3\n"])
def test_columns_between_spaces_do_not_shift(saved, text):
    assert PhospheneMap.read(saved(text)).x.tolist() == [1, 2]


@pytest.mark.parametrize(
    "text", ["x;y;threshold\n1,5;2;1.200\n", "x\ty\tthreshold\n1.5\t2\t1,200\n", "x;y;threshold;dead\n1;2;1.200;1\n"]
)
def test_thousands_are_never_read_as_decimals(saved, text):
    with pytest.raises(PhosightError, match="could be thousands"):
        PhospheneMap.read(saved(text))


@settings(derandomize=True, max_examples=60)
@given(st.integers(-(10**9), 10**9), st.sampled_from([".,", ",.", ", ", ".'", ",\u00a0"]))
def test_any_grouping_gives_the_number(hundredths, marks):
    text = f"{hundredths / 100:,.2f}".translate(str.maketrans(".,", marks))
    assert numerals.parse(text, {marks[0]}) == (hundredths / 100, "")


def test_hemispheres_mirror_row_by_row(saved):
    path = saved("name,x (mm),y (mm),Hemi\nL1,20,3,L\nR1,20,3,right\n")
    patient = PhospheneMap.read(path)
    assert patient.x[0] == -patient.x[1] > 0 and patient.y[0] == patient.y[1] > 0
    with pytest.raises(PhosightError, match="hemisphere cannot apply"):
        PhospheneMap.read(path, hemisphere="right")


def test_a_dead_electrode_needs_no_measurements(saved):
    patient = PhospheneMap.read(saved("name,x,y,sigma,threshold,dead\nA,1,2,1,40,\nB,,,0,>128,yes\nC,2,1,1,50,\n"))
    assert (patient.names, patient.dead.tolist()) == (["A", "B", "C"], [False, True, False])
    assert "\nB,,," in map_csv(patient.replace(gain=2))


def test_our_own_maps_are_never_in_doubt(saved):
    odd = {"gain": 50, "threshold": 0.5, "orientation": 3, "threshold_duration": 2, "channel": [4, 2], "group": [0, 1]}
    text = map_csv(PhospheneMap([1.234, 100], 0, names=["Total", "1,5"], **odd))
    assert map_csv(PhospheneMap.read(saved(text))) == text


@pytest.mark.parametrize(
    "option",
    [
        {"sheet": "a"},
        {"where": "a=b"},
        {"column": "a=x"},
        {"y_down": True},
        {"clockwise": True},
        {"hemisphere": "right"},
    ],
)
def test_an_option_that_cannot_apply_is_refused(saved, option):
    sources = ["paper", "grid:4x4", open_map("utah:1")] + ([] if "y_down" in option else [saved("x,y\n1,2\n")])
    for source in sources:
        with pytest.raises(PhosightError, match=f"--{next(iter(option)).replace('_', '-')}"):
            open_map(source, MapOptions.parse(option))


def test_merged_cells_hold_for_each_row(tmp_path, saved):
    rows = [["participant", "x", "y"], ["P1", 1, 2], [None, 2, 2], [None, 3, 1], ["P2", -1, 2]]
    path = workbook(tmp_path, rows, lambda sheet: sheet.merge_cells("A2:A4"))
    assert PhospheneMap.read(path, where="participant=P1").x.tolist() == [1, 2, 3]
    with pytest.raises(PhosightError, match="mixes P1, P2"):
        PhospheneMap.read(path)
    with pytest.raises(PhosightError, match="row 3: who is blank"):
        PhospheneMap.read(saved("who,x,y\nP1,1,2\n,2,2\nP2,3,1\n"), where="who=P1")


@pytest.mark.parametrize("heading", ["gain", "gain (%)"])
@pytest.mark.parametrize(("value", "shown_as"), [(0.8, "0%"), (0.8, "0.00 %"), ("80 %", "@")])
def test_percent_formats(tmp_path, heading, value, shown_as):
    rows = [["x", "y", heading], [1.234, 2, value]]
    patient = PhospheneMap.read(workbook(tmp_path, rows, lambda sheet: setattr(sheet["C2"], "number_format", shown_as)))
    assert (patient.gain[0], patient.x[0]) == pytest.approx((0.8, 1.234))


@pytest.mark.parametrize(
    ("cell", "change", "message"),
    [
        ("=TRUE()", lambda sheet: None, "no stored value"),
        ("#REF!", lambda sheet: None, "the error #REF!"),
        (0, lambda sheet: setattr(sheet.row_dimensions[3], "hidden", True), "hidden"),
        (0, lambda sheet: setattr(sheet["A3"], "font", Font(strike=True)), "struck through"),
    ],
)
def test_cells_that_show_no_plain_value_are_refused(tmp_path, cell, change, message):
    with pytest.raises(PhosightError, match=f"row 3: .*{message}"):
        PhospheneMap.read(workbook(tmp_path, [["x", "y", "dead"], [1, 1, 0], [2, 2, cell]], change))


def test_formulas_with_stored_values_are_read(tmp_path):
    path = workbook(tmp_path, [["x", "y", "dead"], [1, 1, '=""'], [2, 2, "=1"]])
    stored = {b'><f>""</f><v />': b' t="str"><f>""</f><v></v>', b"<f>1</f><v />": b"<f>1</f><v>1</v>"}
    with zipfile.ZipFile(path) as plain, zipfile.ZipFile(tmp_path / "calculated.xlsx", "w") as calculated:
        for name in plain.namelist():
            content = plain.read(name).replace(b'fullCalcOnLoad="1"', b"").replace(b"<v></v>", b"<v />")
            for old, new in stored.items():
                content = content.replace(old, new)
            calculated.writestr(name, content)
    assert PhospheneMap.read(tmp_path / "calculated.xlsx").dead.tolist() == [False, True]


def test_other_kinds_of_file(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in ("xy", "12"))
    with zipfile.ZipFile(tmp_path / "map.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="a">{rows}</table:table>')
    assert PhospheneMap.read(tmp_path / "map.ods").y.tolist() == [2]
    (tmp_path / "text.xls").write_text("x\ty\n1\t2\n")
    assert PhospheneMap.read(tmp_path / "text.xls").y.tolist() == [2]
    (tmp_path / "map.mat").write_bytes(b"MATLAB 5.0 MAT-file" + bytes(range(256)))
    with pytest.raises(PhosightError, match="save the table as CSV"):
        PhospheneMap.read(tmp_path / "map.mat")


@pytest.mark.parametrize(
    ("text", "offset"),
    [
        ("time (ms),x,y\n2154556,0,0\n2155056,5,0\n2155556,-5,0\n", 2154.556),
        ("Timestamp,gaze_x,gaze_y\n10:00:59.5,0,0\n10:01:00,5,0\n10:01:00.5,-5,0\n", 36059.5),
    ],
)
def test_gaze_on_another_clock_needs_an_offset(saved, text, offset):
    with pytest.raises(PhosightError, match="--gaze-offset"):
        Gaze(saved(text)).at(0)
    gaze = Gaze(saved(text), offset)
    assert [gaze.at(time)[0] for time in (0, 0.5, 1.2)] == [0, 5, -5]
    with pytest.raises(PhosightError, match="does not cover the video at 3"):
        gaze.at(3)


def test_gaze_times_like_milliseconds_need_a_unit(saved):
    path = saved("time,x,y\n0,0,0\n500,5,0\n1000,-5,0\n")
    with pytest.raises(PhosightError, match="--gaze-column"):
        Gaze(path)
    assert Gaze(path, column=["time=ms"]).at(0.6) == (5, 0)


@pytest.mark.parametrize(
    ("heading", "frames", "times"),
    [
        ("frame (ms)", ["0", "33.3", "66.7"], [0, 0.0333, 0.0667]),
        ("frame (s)", ["0", "1", "2"], [0, 1, 2]),
        ("Time", ["0:00.5", "0:01", "1:00"], [0.5, 1, 60]),
        ("frame", ["0.000000", "10.000000"], [0, 10]),
        ("frame", ["0", "1", "2"], None),
        ("frame", ["a.png", "1.5"], None),
        ("frame", ["0", "33.3", "66.7"], "seconds or ms"),
        ("frame", ["0", "0.2", "0.1"], "row 4: time does not rise"),
    ],
)
def test_frames_are_times_or_names(saved, heading, frames, times):
    path = saved(f"{heading},b,A,note\n" + "".join(f"{frame},0,100,ok\n" for frame in frames))
    if isinstance(times, str):
        with pytest.raises(PhosightError, match=times):
            StimulationTable(path, ["A", "B"])
        return
    table = StimulationTable(path, ["A", "B"])
    assert table.times is None if times is None else table.times.tolist() == pytest.approx(times)
    assert np.concatenate(list(table.blocks())).tolist() == [[100, 0]] * len(frames)


def test_stimulation_streams(tmp_path):
    names = ["frame", "time", *(f"e{number}" for number in range(498))]
    values = np.random.default_rng(0).choice(np.float32([0, 1.234, 100 / 3]), (700, 500))
    with stimulation_writer(tmp_path / "sent.csv", names) as add:
        for number, row in enumerate(values):
            add(f"{number / 30:.6f}", row)
    table = StimulationTable(tmp_path / "sent.csv", names)
    rows = table.rows()
    np.testing.assert_array_equal([next(rows) for _ in range(100)], values[:100])
    tracemalloc.start()
    same = all((row == sent).all() for row, sent in zip(rows, values[100:], strict=True))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert same and peak < values.nbytes / 4 and len(table.times) == 700
