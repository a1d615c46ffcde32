import contextlib
import os
import re
import shutil
import subprocess
import sys

from playwright.sync_api import expect, sync_playwright

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = [
    "--use-fake-device-for-media-stream=fps=30",
    "--use-fake-ui-for-media-stream",
    "--disable-background-networking",
]
expect.set_options(timeout=60_000)


@contextlib.contextmanager
def studio(*encoders, cwd=None, **environment):
    """A studio on a free port, and its address."""
    command = [sys.executable, "-m", "phosight", "studio", *map(str, encoders), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=cwd, env=os.environ | environment) as server:
        try:
            yield re.search(r"http://\S+", server.stdout.readline())[0]
        finally:
            server.terminate()


@contextlib.contextmanager
def browser():
    """Chromium with a stand-in camera."""
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=BROWSER, args=FLAGS) as chromium:
        yield chromium


def settled(page):
    expect(page.get_by_role("region", name="Percepts")).to_have_attribute("aria-busy", "false")


def start_camera(page):
    page.get_by_role("radio", name="Webcam").check()
    page.get_by_role("button", name="Start the webcam").click()
    expect(page.locator("#source-name")).to_have_text("camera")
