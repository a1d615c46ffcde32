"""A stand-in reader that has only ever seen blurred plain letters, never a percept."""

import functools

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor, nn

from phosight.common import files
from phosight.common.devices import private_randomness, seed_torch
from phosight.data.glyphs import ALPHABET
from phosight.data.letters import TRAINING_FAMILIES, LetterSet
from phosight.implant.field import Shape, VisualField
from phosight.model.model import Model
from phosight.rendering.blur import Blur

PLACEMENTS = 2000
_SIDE, _GLANCE = 32, 24
_EXAMPLES, _STEPS, _BATCH = 3000, 800, 64


def observer_accuracy(model: Model, letters: LetterSet) -> float:
    """The share of randomly placed letters that the observer names from their blurred percepts."""
    field = model.field
    # In a map that crowds at the fovea, the median spacing would leave the periphery as separate dots.
    spacing = max(model.map.spacing, 0.75 * model.encoder.patient.sites.spacing)
    observer = _observer(round(min(spacing / min(field.width, field.height), 0.25) * 256) / 256)
    rng, errors, right, blur = np.random.default_rng(0), np.random.default_rng(1), 0, None
    for chosen in np.array_split(np.arange(PLACEMENTS) % len(letters), PLACEMENTS // 25):
        images = letters.take(chosen.tolist(), rng).images.to(model.device)
        simulator = model.draw_true_map(errors) if model.config.map_error.has_map_error else model.simulator
        with torch.no_grad():
            percepts = simulator(model.encoder(images)).cpu()
            blur = blur or Blur(spacing, field, percepts.shape[2:], _coarse(letters.shape))
            named = observer(_glance(blur(percepts))).argmax(1)
        right += int((named == torch.tensor([letters.glyphs[index].letter for index in chosen])).sum())
    return right / PLACEMENTS


def _coarse(shape: Shape) -> Shape:
    return round(shape[0] * _SIDE / min(shape)), round(shape[1] * _SIDE / min(shape))


def _glance(pictures: Tensor) -> Tensor:
    """A window on the centre of the light, at a standard brightness."""
    light, offsets = pictures[:, 0] + 1e-9, torch.arange(_GLANCE) - (_GLANCE - 1) / 2
    axes = []
    for profile in (light.sum(1), light.sum(2)):
        centre = profile @ (torch.arange(profile.shape[1]) + 0.5) / profile.sum(1)
        axes.append(2 * (centre[:, None] + offsets) / profile.shape[1] - 1)
    grid = torch.stack(torch.broadcast_tensors(axes[0][:, None], axes[1][:, :, None]), -1)
    window = nn.functional.grid_sample(pictures, grid, align_corners=False)
    return window / (window.square().mean((1, 2, 3), keepdim=True).sqrt() + 1e-9)


@functools.cache
def _observer(blur_share: float) -> nn.Module:
    """The observer for a blur of this share of the picture's side, trained once and kept."""
    stored = files.cache_folder("observers") / f"{files.digest(blur_share, _STEPS)}.safetensors"
    with private_randomness(), torch.enable_grad():
        seed_torch(0)
        observer = nn.Sequential(
            *(nn.Conv2d(1, 16, 4, 2, 1), nn.ReLU(), nn.Conv2d(16, 32, 4, 2, 1), nn.ReLU(), nn.Flatten()),
            *(nn.Linear(32 * (_GLANCE // 4) ** 2, 96), nn.ReLU(), nn.Linear(96, len(ALPHABET))),
        )
        if stored.exists():
            observer.load_state_dict(load(stored.read_bytes()))
        else:
            _teach(observer, blur_share)
            files.write(stored, save(observer.state_dict()))
    return observer.eval()


def _teach(observer: nn.Module, blur_share: float) -> None:
    letters, rng = LetterSet(TRAINING_FAMILIES, (128, 128)), np.random.default_rng(0)
    blur = Blur(blur_share, VisualField(0, 1, 0, 1), letters.shape, (_SIDE, _SIDE))
    chosen = np.arange(_EXAMPLES) % len(letters)
    seen = torch.cat([blur(letters.take(part.tolist(), rng).images) for part in np.array_split(chosen, 30)])
    answers = torch.tensor([letters.glyphs[index].letter for index in chosen])
    optimiser = torch.optim.AdamW(observer.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=_STEPS)
    for _ in range(_STEPS):
        picked = torch.randint(_EXAMPLES, (_BATCH,))
        # Uneven lighting and a changing size stop it from learning the training fonts by heart.
        lighting = nn.functional.interpolate(0.3 * torch.randn(_BATCH, 1, 10, 10), _SIDE, mode="bilinear").exp()
        resized = nn.functional.interpolate(
            seen[picked] * lighting, torch.randint(27, 38, (2,)).tolist(), mode="bilinear"
        )
        optimiser.zero_grad()
        nn.functional.cross_entropy(observer(_glance(resized)), answers[picked], label_smoothing=0.1).backward()
        optimiser.step()
        schedule.step()
