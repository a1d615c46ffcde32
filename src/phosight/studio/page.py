"""The studio's widgets, and the server that shows them."""

import base64
import functools
import html
import io
import os
import signal
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gradio as gr
from PIL import Image
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from phosight.common import bounds
from phosight.common.errors import PhosightError
from phosight.data.images import open_grey
from phosight.data.letters import VALIDATION_FAMILIES, LetterSet
from phosight.deploy.encoding import encode
from phosight.encoders import named_encoders
from phosight.evaluation.pages import figure_png
from phosight.implant.map_view import plot_map, summary
from phosight.studio.session import PANEL, Choice, View, find_runs

NO_RUN = "No trained run was found, so only the rules are shown. Train one with `phosight train`."
_CAMERA_SECONDS = 0.04
_CAMERA = {"video": {"width": 320, "height": 240}}


def serve(runs: list[str], port: int | None = None) -> None:
    """Serve on loopback until interrupted. Uploads and outputs live in a private folder that is then removed."""
    found = find_runs(runs)
    # Clean up after a polite kill as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="phosight-studio-") as scratch:
        os.environ.update(GRADIO_TEMP_DIR=scratch, GRADIO_ANALYTICS_ENABLED="False", GRADIO_ALLOWED_PATHS="")
        build(found, Path(scratch)).launch(
            server_name="127.0.0.1",
            server_port=port,
            share=False,
            ssr_mode=False,
            mcp_server=False,
            enable_monitoring=False,
            max_file_size=bounds.UPLOAD_BYTES,
            footer_links=[],
            theme=gr.themes.Base(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
            app_kwargs={"middleware": [Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])]},
        )


def _explained(handler: Callable[..., Any]) -> Callable[..., Any]:
    """Show our errors on the page, as text and without the upload's folder."""

    @functools.wraps(handler)
    def call(*inputs: Any) -> Any:
        try:
            return handler(*inputs)
        except PhosightError as error:
            message = " ".join(Path(word).name if word.startswith(os.sep) else word for word in str(error).split(" "))
            raise gr.Error(html.escape(message), print_exception=False) from None

    return call


def _picture(image: Image.Image, captions: list[str]) -> str:
    """Inline, so that camera frames never touch the disk."""
    content = io.BytesIO()
    image.save(content, "PNG", compress_level=1)
    cells = "".join(
        f'<span style="flex:1;text-align:center;font-size:12px">{html.escape(text)}</span>' for text in captions
    )
    source = f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
    return f'<div style="display:flex">{cells}</div><img alt="panels" style="width:100%" src="{source}">'


def build(runs: dict[str, Path], scratch: Path) -> gr.Blocks:
    letters = LetterSet(VALIDATION_FAMILIES[-1:], (128, 128))
    sample = scratch / "sample.png"
    Image.fromarray(letters.picture(letters.glyphs[0], 0.5, 0.3)).save(sample)

    def view(run: str | None, *others: Any) -> View:
        return View(Choice(str(runs[run]) if run in runs else None, *others))

    @_explained
    def show_image(path: str | None, *controls: Any) -> tuple[str, str]:
        shown, source = view(*controls), Path(path or sample)
        panels = shown.show(open_grey(source, PANEL))
        return _picture(panels, shown.captions()), str(encode(shown.main, source, out=tempfile.mkdtemp(dir=scratch)))

    @_explained
    def show_video(path: str | None, *controls: Any) -> tuple[str | None, str | None, str | None]:
        if path is None:
            return None, None, None
        tables = [
            encode(stream.model, path, out=tempfile.mkdtemp(dir=scratch), side_by_side=True)
            for stream in view(*controls).streams.values()
        ]
        clips = [str(next(table.parent.glob("*.mp4"))) for table in tables]
        return clips[0] if len(clips) > 1 else None, clips[-1], str(tables[0])

    @_explained
    def show_camera(frame: Image.Image | None, earlier: Any, fading: bool, *controls: Any) -> tuple[Any, Any]:
        if frame is None:
            return gr.skip(), earlier
        now = time.monotonic()
        shown, then = earlier[1:] if earlier and earlier[0] == controls else (view(*controls), now - _CAMERA_SECONDS)
        panels = shown.show(frame, fading=fading, dt=max(now - then, 1e-3))
        return _picture(panels, shown.captions()), (controls, shown, now)

    @_explained
    def show_map(*controls: Any) -> tuple[Image.Image, str]:
        model = view(*controls).main
        return Image.open(io.BytesIO(figure_png(plot_map(model.map, model.field)))), summary(model.map, model.field)

    with gr.Blocks(title="phosight studio", analytics_enabled=False, delete_cache=(600, 3600), fill_width=True) as page:
        gr.Markdown("# phosight studio\n" + ("Simulated phosphene vision, for research." if runs else NO_RUN))
        with gr.Row():
            with gr.Column(scale=1, min_width=260):
                run = gr.Dropdown(list(runs), value=next(iter(runs), None), label="Run", visible=bool(runs))
                rule = gr.Radio(named_encoders(), value="dither", label="Rule (untuned)")
                cap = gr.Slider(1, 100, 100, step=1, label="Electrode cap (%)")
                dropout = gr.Slider(0, 90, 0, step=1, label="Dropout (%)")
                error = gr.Slider(0, 2, 0, step=0.05, label="Map error (degrees)")
                map_file = gr.File(label="Map (CSV, TSV or xlsx)", height=150, elem_id="map-file")
            with gr.Column(scale=4):
                with gr.Tab("Image"):
                    panels = gr.HTML(elem_id="panels")
                    image = gr.File(label="Image", height=150, elem_id="image-file")
                    table = gr.DownloadButton("Download stimulation.csv")
                with gr.Tab("Video"):
                    clip = gr.File(label="Video", height=150, elem_id="video-file")
                    with gr.Row():
                        learned = gr.Video(label="Learned", interactive=False, visible=bool(runs), loop=True)
                        ruled = gr.Video(label="Rule", interactive=False, loop=True, elem_id="rule-video")
                    clip_table = gr.DownloadButton("Download the video's stimulation.csv")
                with gr.Tab("Webcam"):
                    live = gr.HTML(elem_id="live")
                    options = gr.WebcamOptions(mirror=False, constraints=_CAMERA)
                    camera = gr.Image(
                        sources=["webcam"], streaming=True, type="pil", height=300, webcam_options=options
                    )
                    fading = gr.Checkbox(False, label="Let cortical phosphenes fade")
                with gr.Tab("Map") as map_tab:
                    plot = gr.Image(interactive=False, show_label=False, format="png", height=620, elem_id="map-plot")
                    words = gr.Textbox(label="Summary", lines=8, interactive=False)
        controls: list[Any] = [run, rule, map_file, cap, dropout, error]
        changes = [control.change for control in controls]
        quiet: dict[str, Any] = {"trigger_mode": "always_last", "api_visibility": "private"}
        gr.on(
            [page.load, image.change, *changes],
            show_image,
            [image, *controls],
            [panels, table],
            show_progress="hidden",
            **quiet,
        )
        gr.on([clip.change, *changes], show_video, [clip, *controls], [learned, ruled, clip_table], **quiet)
        gr.on([map_tab.select, map_file.change, run.change], show_map, controls, [plot, words], **quiet)
        memory = gr.State()
        inputs = [camera, memory, fading, *controls]
        camera.stream(show_camera, inputs, [live, memory], stream_every=_CAMERA_SECONDS, show_progress="hidden")
    return page
