"""Generated signs, the typesetter, and the network that reads the one and drives the other."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from phosight.common.errors import PhosightError
from phosight.data.letters import VALIDATION_FAMILIES
from phosight.data.print import Lessons, print_lessons, print_splits
from phosight.data.typesetting import CHARACTERS, LONGEST, Typesetter, to_codes, to_texts
from phosight.networks.reader import Reader
from phosight.training.optimiser import build_optimisers

SHAPE = 128, 128


@pytest.mark.parametrize("shape", [SHAPE, (64, 200), (150, 97)])
def test_every_character_is_set_apart_from_its_neighbours(shape):
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list(CHARACTERS[1:]), length)) for length in range(LONGEST + 1) for _ in range(6)]
    pictures = Typesetter(shape).write(texts)
    assert pictures.shape == (len(texts), 1, *shape)
    for text, picture in zip(texts, pictures, strict=True):
        assert ndimage.label(picture[0].amax(0) > 0.2)[1] == len(text)


def test_a_letter_fills_the_picture_and_no_two_look_the_same():
    pictures = Typesetter(SHAPE).write(list(CHARACTERS[1:27]))
    assert ((pictures[:, 0].amax(2) > 0.5).sum(1) > 0.75 * SHAPE[0]).all()
    assert len(pictures.flatten(1).unique(dim=0)) == 26


def test_text_is_set_from_left_to_right_in_either_case():
    typesetter = Typesetter(SHAPE)
    both, first, second = typesetter.write(["ab", "AA", "BB"])
    assert torch.equal(both, torch.cat([first[..., :64], second[..., 64:]], -1))
    assert to_texts(to_codes(["no 4.5", ""])) == ["NO 4.5", ""]


@pytest.mark.parametrize("text", ["too long!", "ninechars", "é"])
def test_text_that_cannot_be_set_is_refused(text):
    with pytest.raises(PhosightError, match="cannot show"):
        to_codes([text])


@pytest.mark.parametrize("shape", [SHAPE, (48, 80)])
def test_signs_depend_only_on_seed_and_step_and_show_their_text(shape):
    signs = print_splits(shape).tuning
    batch = signs.draw(12, [1], 5)
    assert batch.images.shape == (12, 1, *shape)
    assert 0 <= batch.images.min() < batch.images.max() <= 1
    assert torch.equal(batch.images, signs.draw(12, [1], 5).images)
    assert batch.names != signs.draw(12, [1], 6).names
    assert torch.equal(batch.targets, Typesetter(shape)(batch.labels[:, :LONGEST].long()))
    assert torch.allclose(signs.take([3], None).images, signs.take([7, 3], None).images[1:], atol=1e-3)


def test_validation_fonts_never_train():
    splits = print_splits(SHAPE)
    assert splits.validation.families == VALIDATION_FAMILIES
    assert not set(VALIDATION_FAMILIES) & {*splits.training.families, *print_lessons(SHAPE).families}
    assert not set(splits.tuning.families) & set(splits.fitting.families)


def test_lessons_hold_letters_words_numbers_and_nothing():
    texts = to_texts(Lessons(["Lato"], SHAPE).draw(128, [0], 0).labels[:, :LONGEST].long())
    assert {0, 1, 3, 5} <= set(map(len, texts))
    assert any(text.isdigit() for text in texts)


@pytest.fixture(scope="module")
def taught():
    """A reader that has learned a few signs by heart, and those signs."""
    torch.manual_seed(0)
    reader, batch = Reader(SHAPE), Lessons(["Lato"], SHAPE).take(range(6), None)
    optimisers = build_optimisers(list(reader.parameters()), "adam", 0.003, 0)
    for step in range(160):
        reader.loss(batch).backward()
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = 0.004 * (1 - step / 160)
            optimiser.step()
            optimiser.zero_grad()
    return reader.eval(), batch


def test_a_reader_learns_and_shows_what_it_reads_in_either_polarity(taught):
    reader, batch = taught
    texts = to_texts(batch.labels[:, :LONGEST].long())
    assert any(texts)
    assert reader.read(batch.images) == reader.read(1 - batch.images) == texts
    assert torch.equal(reader(batch.images), Typesetter(SHAPE).write(texts))
