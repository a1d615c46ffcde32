"""Generated signs, the typesetter, and the network that reads the one and drives the other."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from torch.nn import functional

from phosight.common.errors import PhosightError
from phosight.data.letters import VALIDATION_FAMILIES
from phosight.data.print import Lessons, print_lessons, print_splits
from phosight.data.sets import Batch
from phosight.data.typesetting import CHARACTERS, LONGEST, Typesetter, to_codes, to_texts
from phosight.networks import ctc
from phosight.networks.reader import Reader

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


def test_a_reader_learns_and_shows_what_it_reads_in_either_polarity():
    texts, typesetter = ["A", "GO", "TOO", ""], Typesetter((64, 64))
    images = typesetter.write(texts)
    half_heights = (images[:, 0].amax(2).mean(1)).clamp(min=0.1)
    boxes = torch.stack([torch.tensor([0, 0, 0.9, half_height, 0]) for half_height in half_heights])
    batch = Batch(images, images, labels=torch.cat([to_codes(texts), boxes], 1))
    torch.manual_seed(0)
    reader, steps = Reader(SHAPE), 160
    optimiser = torch.optim.Adam(reader.parameters())
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 0.003 * (1 - step / steps)
        optimiser.zero_grad()
        reader.loss(batch).backward()
        optimiser.step()
    reader.eval()
    assert reader.read(images) == reader.read(0.9 - 0.5 * images) == texts
    assert torch.equal(reader(images), Typesetter(SHAPE).write(texts))


def test_the_likeliest_path_drops_blanks_and_repeats():
    chances = functional.one_hot(torch.tensor([[0, 2, 2, 0, 2, 1, 1, 0], [0] * 8]), 3).mT.float()
    assert ctc.likeliest_path(chances, 4).tolist() == [[2, 2, 1, 0], [0, 0, 0, 0]]


def test_text_chances_agree_with_the_training_loss():
    torch.manual_seed(0)
    chances, texts = torch.randn(5, 2, 4, 12).softmax(2), torch.randint(1, 4, (5, 6, 5))
    texts *= torch.arange(5) < torch.arange(6)[:, None]
    ours = ctc.text_chances(chances, texts)
    for picture, length, view in np.ndindex(*ours.shape):
        logs, text = chances[picture, view].T.log(), texts[picture, length, :length]
        loss = functional.ctc_loss(logs, text, (12,), (length,), reduction="sum")
        assert ours[picture, length, view].log().item() == pytest.approx(-loss.item(), abs=1e-3)


def test_the_reader_exports_with_any_batch_size():
    onnxruntime = pytest.importorskip("onnxruntime")
    torch.manual_seed(0)
    reader, images = Reader((48, 80)).eval(), torch.rand(5, 1, 48, 80)
    # Untrained, it is too unsure to show anything, so one character is made to stand out.
    reader.recogniser[-1].bias.data[7] = 12
    program = torch.onnx.export(reader, (images[:2],), dynamic_shapes=({0: torch.export.Dim("batch")},))
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    assert reader.read(images) == ["G"] * 5
    assert np.allclose(session.run(None, {"images": images.numpy()})[0], reader(images), atol=1e-6)
