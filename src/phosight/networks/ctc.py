"""Reading the output of a network trained by connectionist temporal classification (Graves et al., 2006).

Such a network gives `chances`, (..., characters, steps), in which character 0 is a blank. A text is a row of codes,
filled up with zeros. Everything here has fixed shapes, so that it exports to ONNX.
"""

import torch
from torch import Tensor
from torch.nn import functional


def likeliest_path(chances: Tensor, longest: int) -> Tensor:
    """The likeliest character at each step, without blanks and repeats: (..., longest)."""
    best = chances.argmax(-2, keepdim=True)
    starts = (best > 0) & (best != functional.pad(best[..., :-1], (1, 0)))
    slots = torch.arange(1, longest + 1, device=chances.device)[:, None]
    return ((starts.long().cumsum(-1) == slots) * starts * best).sum(-1)


def text_chances(chances: Tensor, texts: Tensor) -> Tensor:
    """The chance of each text, (B, texts, longest), in each view, (B, views, characters, steps): (B, texts, views)."""
    # A path runs through these states: a blank, the first character, a blank, the second, and so on.
    states = functional.pad(torch.stack([0 * texts, texts], -1).flatten(-2), (0, 1))
    places = torch.arange(states.shape[-1], device=texts.device)
    ahead = places - places[:, None]
    may_skip = (ahead == 2) & (states[..., None, :] != states[..., None])
    moves = ((ahead == 0) | (ahead == 1) | may_skip).float()

    chosen = (states[..., None, :] == torch.arange(chances.shape[2], device=texts.device)[:, None]).float()
    first, *later = torch.einsum("bvcs,btcp->sbtvp", chances, chosen)
    reached = first * (places < 2)
    for step in later:
        reached = (reached @ moves) * step
    end = 2 * (texts > 0).sum(-1)[..., None, None]
    return (reached * ((places == end) | (places == end - 1))).sum(-1)
