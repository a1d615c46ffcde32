import contextlib
import re
import shutil
import socket
import subprocess
import sys
import time

import pandas as pd
import pytest
from helpers import write_video
from playwright.sync_api import expect, sync_playwright

from phosight.studio.session import Choice, View

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream", "--disable-background-networking"]
expect.set_options(timeout=30_000)


@contextlib.contextmanager
def studio(*runs):
    """A browser page on a studio of its own, and the addresses that the page asked for."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    server = subprocess.Popen([sys.executable, "-m", "phosight", "studio", *runs, "--port", str(port)])
    try:
        while True:
            assert server.poll() is None
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.2)
        with sync_playwright() as playwright:
            page, outside = playwright.chromium.launch(executable_path=BROWSER, args=FLAGS).new_page(), []
            page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda r: (outside.append(r.request.url), r.abort()))
            page.goto(f"http://127.0.0.1:{port}")
            yield page, outside
    finally:
        server.terminate()
        server.wait()


def start_camera(page):
    page.get_by_role("tab", name="Webcam").click()
    page.get_by_text("Click to Access Webcam").click()
    page.get_by_text("Record", exact=True).click()
    expect(page.locator("#live img")).to_be_visible()


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium on the PATH")
def test_the_studio_in_a_browser(run, photos, tmp_path):
    with studio(run.path) as (page, outside):
        expect(page.locator("#panels")).to_contain_text("Reconstruction")
        first = page.locator("#panels img").get_attribute("src")
        page.locator("#image-file input[type=file]").set_input_files(photos / "images" / "validation" / "00.jpg")
        expect(page.locator("#panels img")).not_to_have_attribute("src", first)
        page.get_by_label("number input for Electrode cap (%)").fill("5")
        expect(page.locator("#panels")).to_contain_text(re.compile("Learned percept: [1-3] of 64"))
        with page.expect_download() as download:
            page.get_by_text("Download stimulation.csv").click()
        assert 0 < pd.read_csv(download.value.path(), index_col="frame").loc["00.jpg"].sum() <= 3

        page.get_by_role("tab", name="Video").click()
        page.locator("#video-file input[type=file]").set_input_files(write_video(tmp_path / "a.mp4", [0, 40, 80]))
        expect(page.locator("#rule-video video")).to_be_visible()
        page.locator("#video-file").get_by_label("Clear").click()
        (tmp_path / "fake.mp4").write_text("no video")
        page.locator("#video-file input[type=file]").set_input_files(tmp_path / "fake.mp4")
        expect(page.get_by_text("damaged or no video").first).to_be_visible()
        page.locator("#video-file").get_by_label("Clear").click()

        start_camera(page)
        expect(page.locator("#live img")).not_to_have_attribute("src", page.locator("#live img").get_attribute("src"))
        page.get_by_text("Stop", exact=True).click()

        (tmp_path / "map.csv").write_text("name,x,y\nA,1,1\nA,2,2\n")
        page.locator("#map-file input[type=file]").set_input_files(tmp_path / "map.csv")
        expect(page.get_by_text("duplicate name").first).to_be_visible()

        assert page.request.get(f"{page.url}gradio_api/file={run.path / 'map.csv'}").status == 403
        assert outside == []


def test_without_a_run_the_rules_still_show(photos):
    from PIL import Image

    view = View(Choice(None, "threshold", cap=10))
    assert view.show(Image.new("L", (64, 48), 255)).size == (520, 260)
    assert view.captions() == ["Input", "Threshold percept: 102 of 1024 on"]
