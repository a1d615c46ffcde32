"""Frames a second in the studio's webcam view, with Chromium's fake camera. Usage: studio.py RUN [SCREENSHOT_FOLDER]"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from test_studio import start_camera, studio

COUNT_UPDATES = """async seconds => {
    let last, count = 0;
    const observer = new MutationObserver(() => {
        const source = document.querySelector("#live img")?.src;
        if (source !== last) { last = source; count += 1; }
    });
    observer.observe(document.querySelector("#live"), {subtree: true, childList: true, attributes: true});
    await new Promise(done => setTimeout(done, 1000 * seconds));
    return count / seconds;
}"""

with studio(sys.argv[1]) as (page, _):

    def photograph(name: str) -> None:
        page.wait_for_timeout(2000)
        if sys.argv[2:]:
            page.screenshot(path=Path(sys.argv[2], f"{name}.png"), full_page=True)

    page.locator("#panels img").wait_for()
    photograph("image")
    page.get_by_role("tab", name="Map").click()
    photograph("map")
    start_camera(page)
    photograph("webcam")
    print(f"webcam view: {page.evaluate(COUNT_UPDATES, 5):.1f} frames/s")
