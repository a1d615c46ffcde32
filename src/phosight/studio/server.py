"""Starts the studio on loopback, and clears up after it."""

import contextlib
import signal
import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from phosight.common.errors import PhosightError

_HOST, _USUAL_PORTS = "127.0.0.1", range(7860, 7960)


def serve(encoders: list[str], port: int | None = None, device: str | None = None) -> None:
    """Serve until interrupted. Uploads and outputs live in a private folder that is then removed."""
    # A polite kill and a closed terminal clean up as Ctrl-C does.
    for name in {"SIGTERM", "SIGHUP"} & signal.Signals.__members__.keys():
        signal.signal(signal.Signals[name], lambda *_: signal.raise_signal(signal.SIGINT))
    with (
        contextlib.suppress(KeyboardInterrupt),
        _listen(port) as listener,
        tempfile.TemporaryDirectory(prefix="phosight-studio-") as folder,
        ThreadPoolExecutor(1) as worker,
    ):
        # A browser that comes at once waits in the socket's queue while PyTorch is imported.
        print(f"The studio is at http://{_HOST}:{listener.getsockname()[1]} (Ctrl-C stops it)", flush=True)
        import uvicorn

        from phosight.studio.app import build_app

        app = build_app(encoders, device, Path(folder), worker)
        config = uvicorn.Config(app, log_level="critical", lifespan="off", ws="none", timeout_graceful_shutdown=1)
        uvicorn.Server(config).run([listener])


def _listen(port: int | None) -> socket.socket:
    for candidate in _USUAL_PORTS if port is None else [port]:
        try:
            listener = socket.create_server((_HOST, candidate))
        except OSError as error:
            refusal = f"cannot listen on port {candidate} ({error.strerror}): choose another with --port"
        else:
            # Otherwise each small answer waits 40 ms for the one before it to be acknowledged.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    raise PhosightError(refusal)
