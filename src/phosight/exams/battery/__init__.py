"""The tests, a file for each, and the choice among them."""

from collections.abc import Callable, Sequence

from phosight.common.errors import PhosightError
from phosight.exams.battery.acuity import Acuity
from phosight.exams.battery.light import Light
from phosight.exams.battery.masks import Masks
from phosight.exams.battery.motion import Motion
from phosight.exams.battery.photos import Photos
from phosight.exams.battery.reading import CameraLetters, CameraWords, Letters, Words
from phosight.exams.battery.text import Text
from phosight.exams.interface import EyeTest
from phosight.exams.material import Folder, label_files

GENERATED: dict[str, Callable[[], EyeTest]] = {
    test.name: test for test in (Light, Motion, Acuity, Letters, Words, CameraLetters, CameraWords)
}
ON_DATA = Text.name, Photos.name, Masks.name


def choose_tests(names: Sequence[str] | None, data: Folder | None, classes: Sequence[int] | None) -> list[EyeTest]:
    """The named tests. By default, those that suit the data, and all that need none."""
    names = list(dict.fromkeys(names or [*_suited_to(data, classes), *GENERATED]))
    if unknown := [name for name in names if name not in (*GENERATED, *ON_DATA)]:
        raise PhosightError(f"{unknown[0]!r} is no test; choose from {', '.join([*GENERATED, *ON_DATA])}")
    if classes is not None and Masks.name not in names:
        raise PhosightError("--classes applies only to the masks test, which needs a labelled folder as --data")
    on_data = [name for name in names if name in ON_DATA]
    if data is None:
        if on_data:
            raise PhosightError(f"the {on_data[0]} test needs a folder: give it as --data")
        return [GENERATED[name]() for name in names]
    if not on_data:
        raise PhosightError(f"none of these tests uses --data: add one of {', '.join(ON_DATA)} to --tests")
    builders = GENERATED | {
        Text.name: lambda: Text(data),
        Photos.name: lambda: Photos(data),
        Masks.name: lambda: Masks(data, classes),
    }
    return [builders[name]() for name in names]


def _suited_to(data: Folder | None, classes: Sequence[int] | None) -> list[str]:
    if data is None:
        return []
    if classes is not None:
        return [Masks.name]
    if label_files(data.path):
        return [Text.name]
    labelled = any(child.name.lower() == "annotations" for child in data.path.iterdir()) or any(
        data.path.rglob("*_seg.png")
    )
    return [Masks.name, Photos.name] if labelled else [Photos.name]
