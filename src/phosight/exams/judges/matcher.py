"""A judge of photos: which original does a percept resemble most, to DINOv2-small (Oquab et al., 2023)?"""

import functools
from typing import Any

import numpy as np
import torch
from torch import nn

from phosight.common.errors import PhosightError
from phosight.exams.viewing import adapted

MODULES = ("transformers",)
REPOSITORY = "facebook/dinov2-small"
_SIDE, _AT_ONCE = 112, 25
_MEAN, _DEVIATION = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


@functools.cache
def network() -> Any:
    from transformers import Dinov2Model
    from transformers.utils import logging

    logging.disable_progress_bar()
    try:
        return Dinov2Model.from_pretrained(REPOSITORY, use_safetensors=True).eval()
    except OSError as error:
        raise PhosightError(f"its judge could not be downloaded from huggingface.co/{REPOSITORY}") from error


@torch.no_grad()
def embed(views: np.ndarray) -> np.ndarray:
    """Unit vectors for a set of blurred pictures (B, H, W). Centring removes what all of the set have in common."""
    pictures = torch.from_numpy(adapted(views))[:, None]
    pictures = (nn.functional.interpolate(pictures, _SIDE, mode="bilinear", antialias=True) - _MEAN) / _DEVIATION
    vectors = torch.cat([network()(part).pooler_output for part in pictures.split(_AT_ONCE)])
    return nn.functional.normalize(vectors - vectors.mean(0), dim=1).numpy()


def ranks(percepts: np.ndarray, originals: np.ndarray) -> np.ndarray:
    """Where each percept's own original comes among all of them, from 1. A tie counts against it."""
    likeness = percepts @ originals.T
    return (likeness >= likeness.diagonal()[:, None]).sum(1)
