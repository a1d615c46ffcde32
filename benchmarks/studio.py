"""How soon the studio shows a change, and its frame rate with Chromium's stand-in camera.

Usage: studio.py [ENCODER]...
"""

import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from studio_helpers import browser, settled, start_camera, studio

# From a control's event until the new percepts have been drawn.
TIME_CHANGE = """async ([name, value]) => {
    const stage = document.querySelector("#stage"), control = document.querySelector("form").elements[name];
    const start = performance.now();
    control[control.type === "checkbox" ? "checked" : "value"] = value;
    control.dispatchEvent(new Event("input", {bubbles: true}));
    do await new Promise(requestAnimationFrame); while (stage.ariaBusy === "true");
    if (!document.querySelector("#left .count").textContent) throw new Error(stage.innerText);
    return (performance.now() - start) / 1000;
}"""
COUNT_FRAMES = """async seconds => {
    let count = 0;
    const context = document.querySelector("#left canvas").getContext("2d"), draw = context.putImageData;
    context.putImageData = (...given) => { count++; draw.apply(context, given); };
    await new Promise(done => setTimeout(done, 1000 * seconds));
    return count / seconds;
}"""
# Each value is new, so that no model is found ready.
CHANGES = {
    "invert": [True, False] * 3,
    "zoom": [1.2, 1.5, 2, 3, 4, 1],
    "cap": [8, 12, 20, 30, 50, 100],
    "dropout": [10, 20, 30, 40, 50, 0],
    "position_error": [0.1, 0.2, 0.3, 0.4, 0.5, 0],
    "simulator": ["cortical", ""],
    "implant": ["grid:20x20", "utah:4", "argus2", ""],
}

with studio(*sys.argv[1:]) as address, browser() as chromium, tempfile.TemporaryDirectory() as folder:
    page = chromium.new_page(viewport={"width": 1280, "height": 720})
    page.goto(address)
    settled(page)
    print("encoders:", *(page.get_by_label(f"{side} encoder").input_value() for side in ("Left", "Right")))
    photo = Image.fromarray(np.random.default_rng(0).integers(0, 256, (30, 40, 3), dtype=np.uint8))
    photo.resize((4032, 3024)).save(Path(folder, "photo.jpg"))
    page.get_by_label("Open a picture or video").set_input_files(Path(folder, "photo.jpg"))
    settled(page)
    for name, values in CHANGES.items():
        seconds = [page.evaluate(TIME_CHANGE, [name, value]) for value in values]
        print(f"{name:<16}median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s")
    start_camera(page)
    print(f"{'webcam':<16}{page.evaluate(COUNT_FRAMES, 5):.1f} frames/s")
