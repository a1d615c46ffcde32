import os
import shutil
from pathlib import Path

import filelock
import numpy as np
import pytest
import torch
from helpers import source, write_video
from PIL import Image

from phosight import PhosightError, read_image
from phosight.data import images
from phosight.data.clips import cache_recording
from phosight.data.letters import letter_splits

SHAPE = (32, 32)


def test_letters_are_split_by_family_and_validated_in_fixed_places():
    splits = source("letters", (128, 128)).splits()
    assert (len(splits.training), len(splits.validation)) == (38 * 26, 9 * 26)
    fonts = [{glyph.name for glyph in part.glyphs} for part in (splits.fitting, splits.tuning, splits.validation)]
    assert len(set.union(*fonts)) == sum(map(len, fonts)) == 47 * 26
    assert all(95 < max(glyph.width, glyph.height) <= 102.4 for glyph in splits.validation.glyphs)
    assert torch.equal(*(next(splits.validation.batches()).images for _ in range(2)))


def test_images_load_as_a_viewer_shows_them(tmp_path):
    grey = np.kron(np.array([[255, 128], [64, 0]], np.uint8), np.ones((16, 16), np.uint8))
    upright, exif = Image.fromarray(grey), Image.Exif()
    exif[0x0112] = 6
    upright.rotate(90).save(tmp_path / "turned.jpg", exif=exif, quality=98)
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    upright.convert("CMYK").save(tmp_path / "cmyk.tif")
    upright.convert("P").save(tmp_path / "palette.gif")
    Image.fromarray(np.dstack([grey * 0, 255 - grey])).save(tmp_path / "ink.png")
    Image.fromarray(np.pad(grey, [(0, 0), (20, 20)], mode="edge")).save(tmp_path / "wide.bmp")
    for path in tmp_path.iterdir():
        assert np.abs(read_image(path, SHAPE)[0, 0].numpy() * 255 - grey).max() < 4, path.name


def test_a_boundary_is_a_change_to_the_right_or_below():
    assert images.boundaries(torch.tensor([[0, 0, 1], [0, 0, 1], [2, 2, 2]])).tolist() == [
        [0, 1, 0],
        [1, 1, 1],
        [0, 0, 0],
    ]


def test_the_full_ade20k_layout(tmp_path):
    labels = np.zeros((32, 32, 3), np.uint8)
    labels[:, 16:, 0], labels[16:, :, 2] = 10, 99
    for split in ("training", "validation"):
        folder = tmp_path / "images" / "ADE" / split / "urban" / "street"
        (folder / "a").mkdir(parents=True)
        for name in ("a.jpg", "a_seg.png", "a_parts_1.png", "a/instance_0.png"):
            Image.fromarray(labels).save(folder / name)
    splits = source(str(tmp_path), SHAPE, labelled=True).splits()
    (batch,) = splits.validation.batches()
    assert len(splits.training) == len(batch.names) == 1
    assert images.boundaries(batch.labels)[0, 0].nonzero()[:, 1].tolist() == [15] * 32


def test_photos_are_decoded_once_until_they_change(tmp_path, photos, monkeypatch):
    folder, opened, real = shutil.copytree(photos / "images" / "training", tmp_path / "flat"), [], images.open_grey
    monkeypatch.setattr(images, "open_grey", lambda path, side: opened.append(path) or real(path, side))
    for _ in range(2):
        splits = source(str(folder), SHAPE).splits()
        splits.training.draw(30, [0], 0)
    assert len(opened) == 12 and splits.validation.names == ["11.jpg"]
    Image.new("L", (64, 48), 255).save(folder / "11.jpg")
    assert next(source(str(folder), SHAPE).splits().validation.batches()).images.min() == 1


def test_one_corrupt_photo_is_named(tmp_path, photos):
    folder = shutil.copytree(photos / "images" / "training", tmp_path / "flat")
    (folder / "05.jpg").write_bytes((folder / "05.jpg").read_bytes()[:400])
    with pytest.raises(PhosightError, match=r"cannot read image .*05\.jpg"):
        source(str(folder), SHAPE).splits()


def test_clips_from_videos_and_frame_folders(tmp_path, photos):
    write_video(tmp_path / "a.mp4", range(0, 4000, 40))
    shutil.copytree(photos / "images" / "training", tmp_path / "frames")
    splits = source(str(tmp_path), SHAPE, clip_length=4, fps=10).splits()
    assert (len(splits.training), len(splits.validation)) == (32 // 4 + 9 // 4, 8 // 4)
    batches = [splits.training.draw(4, [0], step) for step in range(2)]
    assert [batch.fresh.tolist() for batch in batches] == [[True, False], [False, True]]


def test_a_second_letter_never_touches_the_first_or_reaches_a_score():
    plain, paired = letter_splits((128, 128)), letter_splits((128, 128), pairs=True)
    first, both = plain.tuning.draw(8 + 24, [0], 0).images[:8], paired.tuning.draw(8, [0], 0).images
    assert torch.equal(both[first > 0], first[first > 0]) and both.sum() > 1.2 * first.sum()
    assert torch.equal(*(next(splits.validation.batches()).images for splits in (plain, paired)))


def test_an_edit_is_noticed_where_ctime_is_the_time_of_creation(tmp_path, monkeypatch):
    def windows_stat(path, **options):
        state = os.stat(path, **options)  # noqa: PTH116
        return os.stat_result(state, {"st_mtime_ns": state.st_mtime_ns, "st_ctime_ns": 0})

    monkeypatch.setattr(Path, "stat", windows_stat)
    for level in (10, 200):
        Image.new("L", SHAPE, level).save(tmp_path / "frame.bmp")
        os.utime(tmp_path / "frame.bmp", (level, level))
        assert set(cache_recording([tmp_path / "frame.bmp"], SHAPE, 10)[0].read_bytes()) == {level}


def test_the_cache_drops_the_least_recently_used_and_nothing_in_use(tmp_path, monkeypatch):
    monkeypatch.setenv("PHOSIGHT_CACHE", str(tmp_path / "cache"))

    def cached(number):
        if not (path := tmp_path / f"{number}.bmp").exists():
            Image.new("L", SHAPE).save(path)
        return cache_recording([path], SHAPE, 10)[0]

    entries = [cached(number) for number in range(4)]
    for number, entry in enumerate(entries):
        os.utime(entry, (100 + number, 100 + number))
    monkeypatch.setenv("PHOSIGHT_CACHE_GB", "4.5e-6")
    entries += [cached(0), cached(4)][1:]
    assert [entry.exists() for entry in entries] == [True, False, True, True, True]
    monkeypatch.setenv("PHOSIGHT_CACHE_GB", "0")
    with filelock.FileLock(entries[0].parent / "leases" / f"{103 * 10**9}-another-process"):
        entries.append(cached(5))
    assert [entry.exists() for entry in entries] == [True, False, False, True, True, True]
