"""The studio's addresses. Each request carries all the controls, so no answer depends on an earlier one."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from phosight.common import bounds
from phosight.common.errors import PhosightError
from phosight.common.progress import log
from phosight.data import images
from phosight.studio import maps
from phosight.studio.catalogue import Catalogue
from phosight.studio.controls import Controls, ModelControls, in_page_words, suggested_columns
from phosight.studio.guard import Guard
from phosight.studio.store import Store
from phosight.studio.strip import Views
from phosight.studio.views import Viewer

_UPLOADS_KEPT, _RESULTS_KEPT = 12, 24
_FRAME_BYTES = 4 * 2**20


def build_app(encoders: list[str], device: str | None, folder: Path, worker: Executor) -> Starlette:
    """`worker` has one thread, on which all models run, a step at a time."""
    studio = _Studio(encoders, device, folder, worker)
    routes = [
        Route("/choices", studio.choices),
        Route("/uploads", studio.upload, methods=["POST"]),
        Route("/view", studio.view, methods=["POST"]),
        Route("/check", studio.check, methods=["POST"]),
        Route("/map", studio.map, methods=["POST"]),
        Route("/map-choices", studio.map_choices, methods=["POST"]),
        Route("/results/{key}", studio.result),
        Mount("/", StaticFiles(directory=Path(__file__).parent / "static", html=True)),
    ]
    handlers: dict[Any, Any] = dict.fromkeys([PhosightError, ClientDisconnect, OSError, Exception], studio.refuse)
    return Starlette(routes=routes, middleware=[Middleware(Guard)], exception_handlers=handlers)


class _Studio:
    def __init__(self, encoders: list[str], device: str | None, folder: Path, worker: Executor) -> None:
        self.uploads, self.results = Store(folder, _UPLOADS_KEPT), Store(folder, _RESULTS_KEPT)
        self.catalogue = Catalogue(encoders, device, self.uploads)
        self.viewer = Viewer(self.catalogue, self.uploads, self.results, folder)
        self.worker, self.turn = worker, asyncio.Lock()

    def choices(self, request: Request) -> Response:
        return JSONResponse(self.catalogue.choices())

    async def upload(self, request: Request) -> Response:
        with self.uploads.adding(request.query_params.get("name", "")) as path, path.open("wb") as file:
            async for chunk in _bounded(request, bounds.UPLOAD_BYTES, f"bytes in {path.name}"):
                file.write(chunk)
        is_input = request.query_params.get("as") == "input"
        moving = is_input and not await asyncio.to_thread(images.is_still, path)
        return JSONResponse({"key": Store.key(path), "moving": moving})

    async def view(self, request: Request) -> Response:
        """A line of JSON for each view. The body is a camera frame, if there is one."""
        controls = Controls.parse(_described(request))
        frame = b"".join([chunk async for chunk in _bounded(request, _FRAME_BYTES, "bytes in a camera frame")])
        lines = self._lines(request, self.viewer.views(controls, frame))
        return StreamingResponse(lines, media_type="application/x-ndjson")

    async def check(self, request: Request) -> Response:
        controls = ModelControls.parse(_described(request))
        await self._work(request, lambda: self.catalogue.pair(controls))
        return JSONResponse({})

    async def map(self, request: Request) -> Response:
        controls = ModelControls.parse(_described(request))
        return JSONResponse(await self._work(request, lambda: maps.described(self.catalogue.pair(controls)[0])))

    def map_choices(self, request: Request) -> Response:
        controls = ModelControls.parse(_described(request))
        return JSONResponse(maps.file_choices(self.uploads[controls.map_file or ""], controls.reading))

    def result(self, request: Request) -> Response:
        return FileResponse(self.results[request.path_params["key"]])

    def refuse(self, request: Request, error: Exception) -> Response:
        return JSONResponse(self._refusal(error), 400 if isinstance(error, PhosightError) else 500)

    async def _lines(self, request: Request, views: Views) -> AsyncIterator[str]:
        """The work goes on only while the page listens, so a change, Cancel or a reload ends it."""
        try:
            while view := await self._work(request, lambda: next(views, None)):
                yield json.dumps(view) + "\n"
                if "progress" not in view:
                    break
        except Exception as error:
            yield json.dumps(self._refusal(error)) + "\n"
        finally:
            self.worker.submit(views.close)

    async def _work(self, request: Request, step: Callable[[], Any]) -> Any:
        """Take a step when the worker is free, unless the page has stopped waiting for it by then."""
        async with self.turn:
            return None if await request.is_disconnected() else await asyncio.wrap_future(self.worker.submit(step))

    def _refusal(self, error: Exception) -> dict[str, Any]:
        message = self.uploads.without_folders(str(error))
        if not isinstance(error, PhosightError | ClientDisconnect | OSError):
            log.error("the studio failed", exc_info=error)
            message = f"the studio failed ({type(error).__name__}); its terminal has the details"
        return {"error": in_page_words(message), "columns": suggested_columns(message)}


def _described(request: Request) -> dict[str, Any]:
    try:
        return dict(json.loads(request.query_params.get("controls", "")))
    except TypeError, ValueError:
        raise PhosightError("controls must be a JSON object") from None


async def _bounded(request: Request, most: int, what: str) -> AsyncIterator[bytes]:
    """The body, refused before it is read if it says that it is too long, and else as soon as it is."""
    bounds.check(int(request.headers.get("content-length", 0)), most, what)
    received = 0
    async for chunk in request.stream():
        bounds.check(received := received + len(chunk), most, what)
        yield chunk
