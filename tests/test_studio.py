"""The studio in a browser. The tests share one server and one browser, and each loads the page afresh."""

import base64
import http.client
import io
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, write_video
from PIL import Image
from studio_helpers import BROWSER, browser, expect, settled, start_camera, studio

import phosight
from phosight.common import bounds

pytestmark = pytest.mark.skipif(BROWSER is None, reason="needs Chromium on the PATH")
ROWS = [f"e{x}{y},{x},{y}" for x in range(6) for y in range(6) if x + y < 8]
KEEP_TRACKS = """
    const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    navigator.mediaDevices.getUserMedia = async wanted => window.stream = await open(wanted);
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Where the studio is started, with a few inputs."""
    folder, rng = tmp_path_factory.mktemp("studio"), np.random.default_rng(0)
    for name in ("private", "runs"):
        (folder / name).mkdir()
    (folder / "map.csv").write_text("\n".join(["name,x,y", *ROWS]))
    (folder / "twice.csv").write_text("name,x,y\n<i>A,1,1\n<i>A,2,2\n")
    (folder / "fake.mp4").write_text("no video")
    photo = Image.fromarray(rng.integers(60, 200, (90, 120, 3), dtype=np.uint8)).resize((4032, 3024))
    photo.save(folder / "photo.jpg")
    (folder / "cut.jpg").write_bytes((folder / "photo.jpg").read_bytes()[:2000])
    write_video(folder / "clip.mp4", range(0, 480, 40))
    write_video(folder / "long.mp4", range(0, 80_000, 40))
    return folder


@pytest.fixture(scope="module")
def address(home):
    with studio("threshold", "dither", cwd=home, TMPDIR=str(home / "private")) as address:
        yield address
        assert list((home / "private").glob("phosight-studio-*"))
    assert not list((home / "private").glob("phosight-studio-*"))


@pytest.fixture(scope="module")
def tab(address):
    with browser() as chromium:
        tab = chromium.new_page(viewport={"width": 1280, "height": 720})
        tab.set_default_timeout(60_000)
        tab.add_init_script(KEEP_TRACKS)
        tab.faults = []
        tab.on("pageerror", lambda error: tab.faults.append(error))
        tab.on("console", lambda line: "Content Security Policy" in line.text and tab.faults.append(line.text))
        tab.on("request", lambda asked: asked.url.startswith((address, "data:")) or tab.faults.append(asked.url))
        yield tab


@pytest.fixture
def page(tab, address):
    tab.faults.clear()
    tab.goto(address)
    settled(tab)
    yield tab
    assert tab.faults == []


def download(page, side="left"):
    with page.expect_download() as waiting:
        page.get_by_role("button", name=f"Download the {side} stimulation").click()
    return waiting.value.suggested_filename, Path(waiting.value.path()).read_text()


def counts(table):
    return (pd.read_csv(io.StringIO(table), index_col="frame") > 0).sum(axis=1)


def pixels(page, side="Left"):
    address = page.get_by_role("img", name=f"{side} percept", include_hidden=True).evaluate("it => it.toDataURL()")
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))).convert("L"))


def open_input(page, path):
    page.get_by_label("Open a picture or video").set_input_files(path)


def open_map(page, path):
    page.get_by_label("Open a map file").set_input_files(path)


def assert_as_encode(page, side, encoder, source, out, **settings):
    """The count, the percept and the download all equal what `encode` gives."""
    table = phosight.encode(encoder, source, out=out / side, overwrite=True, **settings).read_text()
    assert download(page, side) == (f"{source.stem}-{Path(encoder).name}-stimulation.csv", table)
    assert counts(table).max() > 0
    expect(page.locator(f"#{side} .count")).to_have_text(re.compile(rf"^(Up to )?{counts(table).max()} of \d+ on"))
    if source.suffix != ".mp4":
        assert np.array_equal(pixels(page, side.title()), Image.open(out / side / f"{source.stem}.png"))


def test_a_download_during_a_recomputation_belongs_to_the_new_controls(page, home):
    for source in ("photo.jpg", "clip.mp4"):
        open_input(page, home / source)
        page.get_by_role("slider", name="Electrode cap").fill("100")
        assert counts(download(page)[1]).max() > 81
        held = []
        page.route("**/view?*", lambda route, _, held=held: held.append(route), times=1)
        page.get_by_role("slider", name="Electrode cap").fill("8")
        with page.expect_download() as waiting:
            page.get_by_role("button", name="Download the left stimulation").click()
            expect(page.locator("#left .count")).to_be_empty()
            assert not pixels(page).any()
            while not held:
                page.wait_for_timeout(20)
            held[0].continue_()
        assert counts(Path(waiting.value.path()).read_text()).max() == 81


def test_page_and_file_agree_with_encode_for_a_camera_sized_jpeg(page, home, tmp_path):
    open_input(page, home / "photo.jpg")
    assert_as_encode(page, "left", "threshold", home / "photo.jpg", tmp_path)
    page.get_by_role("checkbox", name="Invert").check()
    page.get_by_role("checkbox", name="Fit").check()
    page.get_by_role("slider", name="Zoom").fill("2")
    page.get_by_label("Simulator").select_option("cortical")
    page.get_by_label("Implant").select_option("grid:20x20")
    settings = {"invert": True, "fit": True, "zoom": 2, "simulator": "cortical", "map": "grid:20x20"}
    assert_as_encode(page, "right", "dither", home / "photo.jpg", tmp_path, **settings)
    page.get_by_label("Implant").select_option("argus2")
    page.get_by_label("Simulator").select_option("")
    settings |= {"map": "argus2", "simulator": "retinal"}
    assert_as_encode(page, "right", "dither", home / "photo.jpg", tmp_path, **settings)


def test_a_new_rule_run_with_y_down_appears_and_lends_its_patient(page, home, photos, tmp_path):
    patient = {"map": home / "map.csv", "y_down": True, "max_active": 9}
    run = phosight.train(data=photos, encoder="dither", out=tmp_path / "mine", **TINY | patient).path
    shutil.copytree(run, home / "runs" / "mine")
    page.get_by_label("Right encoder").select_option(label="mine")
    open_input(page, photo := home / "photo.jpg")
    assert_as_encode(page, "right", run, photo, tmp_path)
    assert_as_encode(page, "left", "threshold", photo, tmp_path, size=32, **patient)
    expect(page.locator("#right .about")).to_have_text(re.compile("^A run of the dither encoder.*at most 9 electrodes"))
    open_map(page, home / "map.csv")
    assert_as_encode(page, "left", "threshold", photo, tmp_path, size=32, **patient)
    page.get_by_label("y axis").select_option(label="points up")
    assert_as_encode(page, "right", run, photo, tmp_path, map=home / "map.csv", y_down=False)


@pytest.mark.parametrize(
    ("choose", "name", "cause"),
    [
        (open_map, "twice.csv", "duplicate name.*<i>A"),
        (open_input, "cut.jpg", "image cut.jpg"),
        (open_input, "fake.mp4", "damaged"),
    ],
)
def test_an_error_stays_until_its_cause_is_gone_and_nothing_is_offered(page, home, choose, name, cause):
    before = download(page)
    choose(page, home / name)
    for _ in range(2):
        settled(page)
        expect(page.get_by_role("alert")).to_have_text(re.compile(cause))
        expect(page.get_by_role("button", name="Download the left stimulation")).to_be_disabled()
        assert not pixels(page).any() and not page.locator("#left .count").inner_text()
        page.get_by_role("checkbox", name="Invert").click()
    page.get_by_label("Implant").select_option("")
    page.get_by_role("button", name="Example").click()
    assert download(page) == before
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_workbook_is_read_by_sheet_participant_and_column(page, tmp_path):
    rows = pd.DataFrame({"subject": ["S1"] * 2 + ["S2"] * 3, "x": range(5), "y": [1, 2, 3, 1, 2], "size": 0.8})
    with pd.ExcelWriter(tmp_path / "lab.xlsx") as book:
        rows[:4].to_excel(book, sheet_name="May", index=False)
        rows.to_excel(book, sheet_name="June", index=False)
    open_map(page, tmp_path / "lab.xlsx")
    expect(page.get_by_role("alert")).to_contain_text("choose one with “Sheet”")
    page.get_by_label("Sheet").select_option("June")
    page.get_by_label("subject").select_option(label="S2")
    page.get_by_role("button", name="size=diameter").click()
    expect(page.locator("#left .count")).to_contain_text("of 3 on")
    expect(page.get_by_role("img", name="Plot")).to_be_visible()
    expect(page.locator("#summary")).to_contain_text("sigma: 0.2° to 0.2°")


def test_a_video_plays_equals_encode_and_can_be_cancelled(page, home, tmp_path):
    films = len(list((home / "private").rglob("film.mp4")))
    page.get_by_label("Simulator").select_option("cortical")
    open_input(page, home / "long.mp4")
    expect(page.get_by_role("progressbar")).to_have_attribute("value", re.compile(r"^0\.\d"))
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("button", name="Download the left stimulation")).to_be_disabled()
    open_input(page, home / "clip.mp4")
    assert_as_encode(page, "right", "dither", home / "clip.mp4", tmp_path, simulator="cortical")
    assert len(list((home / "private").rglob("film.mp4"))) == films + 1
    assert not list((home / "private").rglob(".partial*"))
    expect(page.get_by_role("checkbox", name="Fading")).to_be_checked()
    page.get_by_role("button", name="Pause").click()
    page.get_by_role("slider", name="Position").fill("0.2")
    expect(page.locator("#clock")).to_have_text("0.2 / 0.5 s")
    for side in ("Left", "Right"):
        assert pixels(page, side)[:120, :120].mean() > 1 + 2 * pixels(page, side)[140:, 140:].mean()


def test_a_typed_word_is_spelt_as_spell_does(page, tmp_path):
    page.get_by_label("Implant").select_option(label="Another layout…")
    page.get_by_role("textbox", name="Layout").fill("grid:5x5")
    page.get_by_role("radio", name="Word").check()
    page.get_by_label("Text to spell").fill("li")
    for side, way in (("left", "spelt"), ("right", "traced")):
        table = phosight.spell("li", map="grid:5x5", trace=way == "traced", out=tmp_path / way).read_text()
        assert download(page, side) == (f"LI-{way}-stimulation.csv", table)
    page.get_by_role("button", name="Pause").click()
    page.get_by_role("slider", name="Position").fill("0.1")
    expect(page.locator("#clock")).to_contain_text("0.1 /")
    assert pixels(page, "Left").sum() > 2 * pixels(page, "Right").sum() > 0


def test_the_webcam_is_released_and_a_bad_map_is_reported_once(page, home):
    def released():
        return page.evaluate("stream.getTracks().every(track => track.readyState === 'ended')")

    start_camera(page)
    assert download(page)[0] == "camera-threshold-stimulation.csv" and not released()
    page.get_by_role("radio", name="File").check()
    settled(page)
    assert released()
    start_camera(page)
    open_map(page, home / "twice.csv")
    expect(page.get_by_role("alert")).to_contain_text("duplicate name")
    assert released()
    page.get_by_role("checkbox", name="Invert").check()
    settled(page)
    expect(page.get_by_role("alert")).to_have_count(1)


def test_the_pointer_and_the_arrow_keys_move_the_gaze(page, tmp_path):
    picture = np.zeros((200, 300), np.uint8)
    picture[:100, 200:] = 255
    Image.fromarray(picture).save(tmp_path / "corner.png")
    open_input(page, tmp_path / "corner.png")
    page.get_by_role("slider", name="Zoom").fill("4")
    page.get_by_role("checkbox", name="Pointer is gaze").check()
    assert counts(download(page)[1]).max() == 0
    overview = page.get_by_role("img", name="Input")
    overview.hover(position={"x": 250, "y": 50})
    expect(page.locator("#left .count")).to_have_text("1024 of 1024 on")
    overview.click(position={"x": 250, "y": 50})
    for _ in range(10):
        overview.press("ArrowDown")
    assert 400 < counts(download(page)[1]).max() < 600


def test_a_reload_ends_the_work_on_a_video(page, home):
    before = set((home / "private").rglob("table.csv"))
    open_input(page, home / "long.mp4")
    expect(page.get_by_role("progressbar")).to_have_attribute("value", re.compile(r"^0\.\d"))
    page.reload()
    assert download(page)[0] == "example-threshold-stimulation.csv"
    assert set((home / "private").rglob("table.csv")) <= before


def test_everything_needed_is_in_sight_at_each_width(page):
    for width, height in ((390, 844), (1920, 950), (1280, 720)):
        page.set_viewport_size({"width": width, "height": height})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        for needed in (page.get_by_label("Open a picture or video"), page.get_by_role("img", name="Right percept")):
            expect(needed).to_be_in_viewport(ratio=0.99)


def test_the_server_answers_its_own_page_only(address):
    def status(method, path, **headers):
        connection = http.client.HTTPConnection(address.removeprefix("http://"), timeout=60)
        connection.request(method, path, headers={name.replace("_", "-"): text for name, text in headers.items()})
        return connection.getresponse().status

    assert address.startswith("http://127.0.0.1:") and status("GET", "/choices") == 200
    assert status("GET", "/", Host="studio.example") == 403
    assert status("POST", "/uploads?name=a", Origin="http://studio.example") == 403
    assert status("GET", "/choices", Sec_Fetch_Site="cross-site") == 403
    assert status("POST", "/view?controls=[1") == 400
    assert status("GET", "/../app.py") == 404 and status("GET", "/results/example.png") == 400
    assert status("POST", "/uploads?name=a", Content_Length=str(bounds.UPLOAD_BYTES + 1)) == 400
