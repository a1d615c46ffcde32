import numpy as np
import openpyxl
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import phosight
from phosight import PhosightError, PhospheneMap
from phosight.deploy.describing import describe
from phosight.implant import cortex
from phosight.implant.map_files import map_csv
from phosight.implant.map_view import plot_map


def read(tmp_path, content, **options):
    path = tmp_path / "map.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return PhospheneMap.read(path, **options)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("name,x,y,sigma\nA,3,2,0.5\nB,-1.5,0,0.25\n", {}),
        ("\ufeffPatient 7;;\r\n\r\nElectrode;X (deg);Y_deg;Radius;note\r\nA;3;2;1;ok\r\n;;\r\nB;-1,5;0;0,5;\r\n", {}),
        ("channel\tx\ty\tdiameter\nA\t3\t2\t2\nB\t-1.5\t0\t1\n".encode("utf-16"), {}),
        ("name,x (°),y (°),sigma\nA,3,2,0.5\nB,-1.5,0,0.25\n".encode("cp1252"), {}),
        ("name,x,y,sigma\nA,3,2,0.5\nB,−1.5,0,0.25\n", {}),
        ("name,x,y,sigma\nA,3,-2,0.5\nB,-1.5,0,0.25\n", {"y_down": True}),
        ("name,eccentricity,angle (rad),sigma\nA,3.6055513,0.5880026,0.5\nB,1.5,3.14159265,0.25\n", {}),
        ("name,ecc,angle,sigma\nA,3.6055513,56.309932,.5\nB,1.5,270,.25\n", {"angle_origin": "up", "clockwise": True}),
        ("who,name,x,y,sigma\nP1,A,9,9,1\nP2,A,3,2,0.5\nP2,B,-1.5,0,0.25\n", {"where": "Who=p2"}),
    ],
)
def test_files_as_people_save_them(tmp_path, content, options):
    patient = read(tmp_path, content, **options)
    assert patient.names == ["A", "B"]
    np.testing.assert_allclose([patient.x, patient.y, patient.sigma], [[3, -1.5], [2, 0], [0.5, 0.25]], atol=1e-5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,x,y\nA,1,1\n\nA,2,2\n", "row 4: duplicate name 'A'"),
        ("name,x,y\nA,1,1\nB,,2\n", "row 3: x is missing"),
        ("x (px),y (px)\n1,1\n", "in pixels"),
        ("x,y\n512,384\n", "pixels, not degrees"),
        ("x,y\n1,5,2,5\n", "decimal comma"),
        ("name,x,y\nA,1,1\nTotal,1,1\n", "summary"),
        ("x,y\n1,one\n", "not a number"),
        ("x,y,sigma\n1,1,0\n", "size above 0"),
        ("a,b\n1,1\n", "no header row"),
        ("cortex_x,cortex_y\n1,26\n", "outside V1"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, content, message):
    with pytest.raises(PhosightError, match=message):
        read(tmp_path, content)


def test_workbook_sheets(tmp_path):
    book = openpyxl.Workbook()
    for title, x in (("left", -2), ("right", 2.5)):
        sheet = book.create_sheet(title)
        for row in (["Title"], [], ["Channel", "X", "Y", "Dead"], [1, x, 1, False], [2, 0, 0, True]):
            sheet.append(row)
    book.save(tmp_path / "map.xlsx")
    with pytest.raises(PhosightError, match="--sheet"):
        PhospheneMap.read(tmp_path / "map.xlsx")
    patient = PhospheneMap.read(tmp_path / "map.xlsx", sheet="Right")
    assert (patient.names, patient.x.tolist(), patient.dead.tolist()) == (["1", "2"], [2.5, 0], [False, True])


@given(st.lists(st.text("=+-@'\",;a1", min_size=1, max_size=4), min_size=1, max_size=5, unique=True))
def test_any_names_survive_a_file_as_text(tmp_path_factory, names):
    text = map_csv(PhospheneMap(np.arange(len(names)) / 3, 0.1, names=names))
    assert not any(line.lstrip('"').startswith(("=", "@")) for line in text.splitlines())
    assert map_csv(read(tmp_path_factory.mktemp("map"), text)) == text


@pytest.mark.parametrize(
    ("layout", "count"), [("paper", 1024), ("grid:5x3", 15), ("quadrant:650", 650), ("utah:4", 384), ("foveal:99", 99)]
)
def test_layouts_are_seeded(layout, count):
    first = phosight.open_map(layout)
    assert first.usable(first.view()).sum() == count
    assert map_csv(first) == map_csv(phosight.open_map(layout))


def test_layout_options_and_limits():
    assert phosight.open_map("grid:10x10,dropout=0.2").dead.sum() == 20
    np.testing.assert_array_equal(phosight.open_map("quadrant:650").x[:325], phosight.open_map("quadrant:325").x)
    with pytest.raises(PhosightError, match="past the limit"):
        phosight.open_map("grid:99999x99999")


@pytest.mark.parametrize("model", ["monopole", "dipole", "wedge-dipole"])
def test_cortex_round_trip_in_both_hemispheres(model):
    position = np.array([3 + 2j, 0.2 - 5j, 20 + 0j])
    site = cortex.to_cortex(position, model)
    np.testing.assert_allclose(cortex.to_field(site, model, "left"), position, atol=1e-9)
    np.testing.assert_allclose(cortex.to_field(site, model, "right"), -position.conj(), atol=1e-9)


def test_upper_right_stays_upper_right(tmp_path, run):
    rows = "name,x,y,sigma,dead\nUR,3,2,.3,\nUL,-3,2,.3,\nLL,-3,-2,.3,\nLR,3,-2,.3,\nD,3,2.5,.3,1\nfar,30,2,.3,\n"
    patient, field = read(tmp_path, rows), (-4, 4, -4, 4)
    percept = phosight.GaussianSimulator(patient, 64, field)(torch.eye(6)[:1])[0, 0]
    np.testing.assert_allclose(divmod(int(percept.argmax()), 64), (15.5, 55.5), atol=0.6)

    axes = plot_map(patient, patient.view(field)).axes[0]
    on_screen = {text.get_text(): axes.transData.transform(text.xy) for text in axes.texts}
    assert (on_screen["UR"] > on_screen["LL"]).all()
    assert "1 off-screen, never stimulated: far" in describe(tmp_path / "map.csv", field="-4,4,-4,4")

    picture = np.zeros((80, 80), np.uint8)
    picture[:40, 40:] = 255
    Image.fromarray(picture).save(tmp_path / "in.png")
    table = phosight.encode(run, tmp_path / "in.png", map=tmp_path / "map.csv", field=field, out=tmp_path / "out")
    sent = pd.read_csv(table, index_col="frame").loc["in.png"]
    assert sent.to_dict() == {"UR": 1, "UL": 0, "LL": 0, "LR": 0, "D": 0, "far": 0}
    seen = np.asarray(Image.open(tmp_path / "out" / "in.png"))
    np.testing.assert_allclose(divmod(int(seen.argmax()), 64), (15.5, 55.5), atol=0.6)
