"""Latency of one frame, ONNX agreement, and video speed and memory. Usage: deployment.py RUN PHOTOS VIDEO"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from timing import apart, peak_megabytes, seconds

import phosight
from phosight.data import images
from phosight.networks.paper import PaperEncoder


def encode_video(run: str, clip: str) -> dict[str, float]:
    model, encode = phosight.load(run), phosight.encode
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        table = encode(model, clip, out=out)
        elapsed, frames = time.perf_counter() - start, sum(1 for _ in table.open()) - 1
    return {"frames": frames, "frames/s": round(frames / elapsed), "MB": round(peak_megabytes())}


def repeat_video(clip: str, target: Path, times: int) -> None:
    import av

    with av.open(str(target), "w") as out:
        stream = None
        for lap in range(times):
            with av.open(clip) as source:
                original = source.streams.video[0]
                stream = stream or out.add_stream_from_template(original)
                for packet in source.demux(original):
                    if packet.dts is not None:
                        packet.pts, packet.dts = (
                            packet.pts + lap * original.duration,
                            packet.dts + lap * original.duration,
                        )
                        packet.stream = stream
                        out.mux(packet)


def main(run: str, photos: str, clip: str) -> None:
    import onnxruntime

    with tempfile.TemporaryDirectory() as scratch:
        repeat_video(clip, Path(scratch, "long.mp4"), 10)
        for source in (clip, Path(scratch, "long.mp4")):
            print("video:", apart(run, source))
        session = onnxruntime.InferenceSession(phosight.export(run, out=Path(scratch, "encoder.onnx")))
    model, paper = phosight.load(run), PaperEncoder().eval().requires_grad_(False)
    batch = torch.cat([phosight.read_image(path) for path in images.list_images(Path(photos))[:100]])
    same = session.run(None, {"image": batch.numpy()})[0] == model.encoder(batch).numpy()
    print(f"ONNX agrees with PyTorch on {same.mean():.4%} of electrode values")
    stream, frame = phosight.Stream(model), batch[:1].numpy()
    for name, work in (
        ("paper's encoder, PyTorch", lambda: paper(batch[:1])),
        ("frame to percept, Stream", lambda: stream(frame)),
        ("frame to stimulation, ONNX Runtime", lambda: session.run(None, {"image": frame})),
    ):
        median, worst = 1000 * np.percentile(seconds(work, 1.5), [50, 99])
        print(f"{name}: median {median:.2f} ms, 99th percentile {worst:.2f} ms")


if __name__ == "__main__":
    if Path(sys.argv[2]).is_file():
        print(json.dumps(encode_video(*sys.argv[1:])))
    else:
        main(*sys.argv[1:])
