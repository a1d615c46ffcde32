"""Pictures and videos come out as a viewer or a player shows them."""

import warnings
from fractions import Fraction

import av
import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from phosight import PhosightError, read_image
from phosight.data import clips, images, video
from phosight.data.folders import Photo
from phosight.data.framing import Framing
from phosight.data.photos import PhotoSet

CORNERS = np.kron(np.array([[255, 170], [85, 0]], np.uint8), np.ones((16, 32), np.uint8))
RAMP = np.tile(np.linspace(0, 1, 32), (32, 1))
# What a viewer does to the stored pixels for each EXIF orientation, and the display matrix that asks the same.
TURNS = {
    1: (lambda a: a, (1, 0, 0, 1)),
    2: (np.fliplr, (-1, 0, 0, 1)),
    3: (lambda a: np.rot90(a, 2), (-1, 0, 0, -1)),
    4: (np.flipud, (1, 0, 0, -1)),
    5: (np.transpose, (0, 1, 1, 0)),
    6: (lambda a: np.rot90(a, -1), (0, 1, -1, 0)),
    7: (lambda a: np.rot90(a, 2).T, (0, -1, -1, 0)),
    8: (np.rot90, (0, -1, 1, 0)),
}
CONTAINERS = {"mp4": "libx264", "mkv": "libx264", "avi": "libx264", "ts": "libx264", "m2ts": "libx264"}
CONTAINERS |= {"flv": "libx264", "h264": "libx264", "mpg": "mpeg2video", "wmv": "wmv2", "nut": "mpeg4"}


def counting_video(path, count=90, codec=None, pixels="yuv420p", colour_range=0):
    """30 frames a second, with B-frames. The top half of frame n has the grey level 2n + 20."""
    texture = np.random.default_rng(0).integers(0, 255, (64, 400), dtype=np.uint8)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec or CONTAINERS[path.suffix[1:]], rate=30)
        encoder = stream.cctx
        encoder.width, encoder.height, encoder.pix_fmt, encoder.bit_rate = 64, 64, pixels, 300_000
        encoder.gop_size, encoder.color_range = 20, colour_range
        if encoder.name == "libx264":
            encoder.options = {"x264-params": "bframes=3:b-adapt=0", "crf": "10", "preset": "veryfast"}
        for number in range(count):
            picture = texture[:, 3 * number : 3 * number + 64].copy()
            picture[:32] = 2 * number + 20
            frame = av.VideoFrame.from_ndarray(np.dstack([picture] * 3), format="rgb24")
            frame = frame.reformat(format=pixels, dst_color_range="JPEG" if colour_range == 2 else "MPEG")
            frame.pts, frame.time_base = number, Fraction(1, 30)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def played(path, *span):
    frames = list(video.read_frames(path, 32, *span))
    return np.array([frame.time for frame in frames]), np.array(
        [np.asarray(frame.image)[:16].mean() for frame in frames]
    )


@pytest.mark.parametrize("suffix", CONTAINERS)
def test_each_container_gives_the_right_frames_at_the_right_times(tmp_path, suffix):
    path = counting_video(tmp_path / f"clip.{suffix}")
    times, levels = played(path)
    np.testing.assert_allclose(times, np.arange(90) / 30, atol=2e-3)
    np.testing.assert_allclose(levels, 2 * np.arange(90) + 20, atol=3)
    later, same = played(path, 1.99, 2.49)
    assert later == pytest.approx(times[60:75]) and (same == levels[60:75]).all()


@pytest.mark.parametrize("suffix", ["mkv", "avi", "ts", "flv", "mpg", "wmv"])
def test_half_a_video_is_refused(tmp_path, suffix):
    path = counting_video(tmp_path / f"clip.{suffix}")
    with av.open(str(path)) as container:
        cut = [packet.pos + packet.size // 2 for packet in container.demux(video=0) if packet.pos and packet.size > 600]
    path.write_bytes(path.read_bytes()[: cut[len(cut) // 2]])
    # A decoder's threads can race, so one refusal proves little.
    for _ in range(15):
        with pytest.raises(PhosightError, match="truncated"):
            played(path)


def test_joined_recordings_keep_one_rising_clock(tmp_path):
    path = counting_video(tmp_path / "clip.ts", 30)
    path.write_bytes(path.read_bytes() * 2)
    np.testing.assert_allclose(played(path)[0], np.arange(60) / 30, atol=1e-3)


@pytest.mark.parametrize(("pixels", "colour_range"), [("yuv420p10le", 1), ("yuv420p", 2), ("yuv444p", 1)])
def test_depth_and_range_of_a_video_leave_its_greys_alone(tmp_path, pixels, colour_range):
    path = counting_video(tmp_path / "clip.mkv", 3, "ffv1", pixels, colour_range)
    np.testing.assert_allclose(played(path)[1], [20, 22, 24], atol=2)


@pytest.mark.parametrize("orientation", TURNS)
def test_every_display_matrix(tmp_path, orientation):
    turn, matrix = TURNS[orientation]
    with av.open(str(tmp_path / "clip.mp4"), "w") as container:
        stream = container.add_stream("libx264", rate=25, width=64, height=32)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(CORNERS, format="gray")), *stream.encode()])
    content = bytearray((tmp_path / "clip.mp4").read_bytes())
    a, b, c, d = np.multiply(matrix, 65536)
    at = content.rindex(b"tkhd") + 44
    content[at : at + 20] = np.array([a, b, 0, c, d], ">i4").tobytes()
    (tmp_path / "clip.mp4").write_bytes(content)
    (frame,) = video.read_frames(tmp_path / "clip.mp4", 32)
    assert np.abs(np.asarray(frame.image, float) - turn(CORNERS)).mean() < 3


@pytest.mark.parametrize("suffix", ["jpg", "tif", "png", "webp", "avif", "heic"])
def test_every_exif_orientation(tmp_path, suffix):
    for orientation, (turn, _) in TURNS.items():
        path, exif = tmp_path / f"{orientation}.{suffix}", Image.Exif()
        exif[0x0112] = orientation
        if suffix == "heic":
            pillow_heif.from_bytes("L", (64, 32), CORNERS.tobytes()).save(path, exif=exif.tobytes())
        else:
            Image.fromarray(CORNERS).save(path, exif=exif)
        assert np.abs(np.asarray(images.open_grey(path, 64), float) - turn(CORNERS)).mean() < 3, orientation


@pytest.mark.parametrize("suffix", ["gif", "png", "webp", "avif"])
def test_animations_are_videos(tmp_path, suffix):
    first, *rest = (Image.new("L", (32, 32), level).convert("RGB") for level in (0, 100, 200, 250))
    first.save(path := tmp_path / f"a.{suffix}", save_all=True, append_images=rest, duration=[40, 200, 60, 50])
    times, levels = played(path, 0.01)
    assert times == pytest.approx([0.04, 0.24, 0.3]) and levels == pytest.approx([100, 200, 250], abs=3)
    assert clips.cache_recording(*clips.find_recordings(tmp_path), (8, 8), 10)[1] == range(4)


def test_a_video_is_known_by_its_content_and_names_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    counting_video(tmp_path / "a.ts", 20)
    for name in ("rec-10:30.mp4", "no ending", "100%d.mp4", "film.jpg"):
        (tmp_path / name).write_bytes((tmp_path / "a.ts").read_bytes())
        assert len(played((tmp_path / name).relative_to(tmp_path))[0]) == 20
    playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.ts\n#EXT-X-ENDLIST\n"
    for name, text in {
        "list.mp4": "ffconcat version 1.0\nfile a.ts\n",
        "list.m3u8": playlist,
        "a.txt": "a" * 999,
    }.items():
        (tmp_path / name).write_text(text)
        with pytest.raises(PhosightError, match="neither a picture nor a video"):
            played(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "kind", "white"),
    [("a.tif", "f4", white) for white in (1, 255, 65535)]
    + [(name, "u2", 2**bits - 1) for name in ("a.tif", "a.png") for bits in (8, 10, 12, 14, 16)]
    + [("a.tif", ">u2", 4095), ("a.tif", "i4", 255)],
)
def test_a_ramp_of_any_depth_is_a_ramp(tmp_path, name, kind, white):
    Image.fromarray((RAMP * white).astype(kind)).save(tmp_path / name)
    np.testing.assert_allclose(read_image(tmp_path / name, (32, 32))[0, 0], RAMP, atol=0.01)


def test_a_stated_range_holds_and_an_unusual_one_must_be_stated(tmp_path):
    Image.fromarray((RAMP * 1000).astype("u2")).save(tmp_path / "dim.tif", tiffinfo={281: 4000})
    assert read_image(tmp_path / "dim.tif", (32, 32)).max() == pytest.approx(0.25, abs=0.01)
    Image.fromarray((RAMP * 10).astype("u2") * 257).save(tmp_path / "dark.png")
    assert read_image(tmp_path / "dark.png", (32, 32)).max() == pytest.approx(10 / 255)
    for black, white in ((-1, 1), (0, 7), (0, 1e6)):
        Image.fromarray((black + RAMP * (white - black)).astype("f4")).save(path := tmp_path / "odd.tif")
        with pytest.raises(PhosightError, match=r"odd\.tif.*--input-range"):
            read_image(path)
        np.testing.assert_allclose(read_image(path, (32, 32), input_range=(black, white))[0, 0], RAMP, atol=0.01)


def test_the_range_of_16_bit_colour_is_in_the_values_of_the_file(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.dstack([RAMP * 16383] * 3).astype("u2"), photometric="rgb")
    np.testing.assert_allclose(read_image(tmp_path / "a.tif", (32, 32), input_range=(0, 16383))[0, 0], RAMP, atol=0.02)


def test_a_stream_of_jpegs_is_a_video_and_one_is_a_still(tmp_path):
    assert not images.is_still(counting_video(tmp_path / "camera.mjpeg", 5, "mjpeg", "yuvj420p", 2))
    Image.fromarray(CORNERS).save(tmp_path / "photo", "JPEG")
    assert images.is_still(tmp_path / "photo")


def test_a_folder_is_sorted_by_content_and_the_rest_is_counted(tmp_path, caplog):
    for name in ("b.JPG", "B2.jp2", "sub/c.png", ".hidden.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(CORNERS).save(tmp_path / name)
    Image.fromarray(CORNERS).save(tmp_path / "scan", "PNG")
    Image.fromarray(CORNERS).save(tmp_path / "figure.eps")
    (tmp_path / "empty.heic").touch()
    (tmp_path / "notes.txt").write_text("BMI of each participant")
    (tmp_path / "sub" / "up").symlink_to(tmp_path)
    counting_video(tmp_path / "clip.mpg", 2)
    listed = [path.relative_to(tmp_path).as_posix() for path in images.list_images(tmp_path)]
    assert listed == ["B2.jp2", "b.JPG", "empty.heic", "scan", "sub/c.png"]
    assert sorted(message.split()[1] for message in caplog.messages) == ["1", "1", "3"] and "notes.txt" in caplog.text
    with pytest.raises(PhosightError, match=r"empty\.heic"):
        read_image(tmp_path / "empty.heic")


def test_further_pages_are_counted(tmp_path, caplog):
    page = Image.fromarray(CORNERS)
    page.save(tmp_path / "stack.tif", save_all=True, append_images=[page, page])
    read_image(tmp_path / "stack.tif")
    assert "skipped 2 of the 3" in caplog.text


def test_reading_photos_never_touches_the_warning_filters(photos, monkeypatch):
    before, during, real = list(warnings.filters), [], images.to_grey
    monkeypatch.setattr(images, "to_grey", lambda *given: during.append(list(warnings.filters)) or real(*given))
    PhotoSet.decode([Photo("a", path, None) for path in images.list_images(photos)], (9, 9), for_training=False)
    assert during and all(filters == before for filters in during)


def test_fit_pads_with_the_border_and_zoom_keeps_the_centre():
    word = np.full((20, 80), 200, np.uint8)
    word[5:15, 2:10] = 0
    cropped, whole = (Framing(fit=fit).apply(Image.fromarray(word), (40, 40)) * 255 for fit in (False, True))
    assert cropped.min() == whole[0, 0] == whole[-1, -1] == 200 and whole[19, 2] == 0
    np.testing.assert_allclose(Framing(fit=True, invert=True).apply(Image.fromarray(word), (40, 40)) * 255, 255 - whole)
    ramp = Image.fromarray(RAMP.astype("f4"))
    np.testing.assert_allclose(Framing(zoom=2).apply(ramp, (16, 16)), RAMP[8:24, 8:24], atol=1e-6)
    moved = Framing(invert=True).apply(ramp, (32, 32), (0.25, 0.25))
    np.testing.assert_allclose(moved, np.pad(1 - RAMP[8:, 8:], [(8, 0), (0, 8)]), atol=1e-6)


@given(st.integers(1, 3000), st.integers(1, 300), st.floats(0.25, 50), st.floats(-2, 2), st.booleans())
def test_any_picture_can_be_framed(width, height, zoom, shift, fit):
    picture = Image.new("L", (width, height), 51)
    assert (Framing(max(zoom, 1), fit).apply(picture, (24, 32)) == np.float32(0.2)).all()
    assert set(Framing(zoom, fit).apply(picture, (24, 32), (shift, -shift)).flat) <= {0, np.float32(0.2)}


@pytest.mark.parametrize("suffix", ["mkv", "avi", "mp4"])
def test_a_title_that_is_not_utf8_does_not_stop_a_video(tmp_path, suffix):
    path = counting_video(tmp_path / f"clip.{suffix}", 6)
    # The muxer writes its own name as a tag.
    content = path.read_bytes()
    assert b"Lavf" in content
    path.write_bytes(content.replace(b"Lavf", b"L\xe4vf"))
    assert len(played(path)[0]) == 6
