"""Can the user's own pictures of text be read?"""

from phosight.common.errors import PhosightError
from phosight.data import images
from phosight.encoders.sampling import Sites
from phosight.exams.battery.reading import JUDGE, Photographed
from phosight.exams.interface import Split, Trial
from phosight.exams.material import LABELS, Folder, Labelled, read_labels, spread_out
from phosight.implant.field import Shape
from phosight.networks.ocr import LETTERS

_LETTER_FILL, _WORD_FILL = 0.9, 0.98


class Text(Photographed):
    name = "text"
    description = (
        f"Your pictures of text, each fitted whole into the field. {JUDGE} The score is the share read in full."
    )

    def __init__(self, folder: Folder) -> None:
        pictures = read_labels(folder.path)
        written = [picture for picture in pictures if picture.text]
        if not written:
            raise PhosightError(f"the text test needs a {LABELS} in {folder.path} that gives each file's text")
        self.written = folder.dealt(written)
        blank = [picture for picture in pictures if not picture.text]
        self.blank = folder.dealt(blank) if blank[1:] else None
        self.alphabet = "".join(sorted(set(LETTERS).union(*(picture.text for picture in written))))

    def trials(self, sites: Sites, split: Split, count: int) -> list[Trial]:
        return [_trial(picture, sites.shape) for picture in spread_out(self.written[split], count)]

    def controls(self, sites: Sites, split: Split, count: int) -> list[Trial]:
        if self.blank is None:
            return super().controls(sites, split, count)
        return [_trial(picture, sites.shape) for picture in spread_out(self.blank[split], count)]


def _trial(picture: Labelled, shape: Shape) -> Trial:
    fill = _LETTER_FILL if len(picture.text) == 1 else _WORD_FILL
    return Trial(images.as_bytes(images.read_image(picture.path, shape, zoom=fill, fit=True)), picture.text)
