"""The one renderer: sums of Gaussians, as a small matrix product for each tile of the picture.

A round Gaussian is a row profile times a column profile, so a tile is (side x slots) @ (slots x side) over the
phosphenes that touch it. An ellipse is a line of round Gaussians, so it takes the same path.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from phosight.common.devices import full_precision
from phosight.common.errors import PhosightError
from phosight.implant.field import Resolution, VisualField
from phosight.implant.phosphene_map import PhospheneMap
from phosight.rendering.profiles import RoundTiles, distances, profiles, sum_over_slots
from phosight.rendering.tiling import REACH, enumerate_repeats, plan_tiles

# Beads this far apart, in units of their own blur, leave a ripple of 2e-5.
_BEAD_PITCH = 1.3


def _reuse_freed_memory() -> None:
    """Save the page faults of fetching every frame's tensors from the system anew: up to a fifth of a training step.

    glibc keeps freed blocks up to the size of the largest that it has seen freed, at most 32 MiB.
    """
    torch.empty(31 << 20, dtype=torch.uint8, device="cpu")


class Renderer(nn.Module):
    """Draws a map's phosphenes, at their size in the map or any smaller one."""

    owner: Tensor
    weight: Tensor
    offset: Tensor
    bead: Tensor
    per_degree: Tensor
    overflow_tile: Tensor
    rows: Tensor
    columns: Tensor

    def __init__(
        self,
        phosphenes: PhospheneMap,
        field: VisualField,
        resolution: Resolution,
        sampling: str,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__()
        if sampling not in ("area", "point"):
            raise PhosightError(f"sampling must be 'area' or 'point', not {sampling!r}")
        _reuse_freed_memory()
        self.shape, self.sampling = field.shape(resolution), sampling
        per_degree = np.array([[self.shape[0] / field.height], [self.shape[1] / field.width]])
        owner, weight, bead = _beads(phosphenes.elongation, phosphenes.orientation)
        centre = np.stack([field.top - phosphenes.y, phosphenes.x - field.left])[:, owner] * per_degree
        sigma = phosphenes.sigma[owner] * per_degree
        # A shrinking ellipse draws its beads inwards, so plan for their whole path.
        tiling = plan_tiles(centre + bead * sigma / 2, sigma * (1 + np.abs(bead) / (2 * REACH)), self.shape)
        self.side, self.grid, self.elongated = tiling.side, tiling.grid, bool(bead.any())
        member = tiling.member
        corner = np.stack(np.divmod(tiling.group_tile, tiling.grid[1])) * tiling.side
        # Geometry is laid out as (axis, group, batch, slot, pixel).
        values = {
            "weight": np.where(member < 0, 0, weight[member])[:, None, :, None],
            "offset": (centre[:, member] - corner[:, :, None])[:, :, None, :, None],
            "bead": bead[:, member][:, :, None, :, None],
            "per_degree": per_degree.reshape(2, 1, 1, 1, 1),
        }
        for name, value in values.items():
            self.register_buffer(name, torch.tensor(value, dtype=dtype), persistent=False)
        pixels = torch.arange(self.side) + 0.5 if sampling == "point" else torch.arange(self.side + 1)
        self.offset = pixels - self.offset
        self.register_buffer("owner", torch.tensor(owner[member]), persistent=False)
        self.register_buffer("overflow_tile", torch.tensor(tiling.group_tile[math.prod(self.grid) :]), persistent=False)
        rows, columns = self._profiles(torch.tensor(phosphenes.sigma, dtype=dtype)[None], None)
        self.register_buffer("rows", (rows * self.weight).transpose(2, 3).contiguous(), persistent=False)
        self.register_buffer("columns", columns[:, 0].clone(), persistent=False)

    def forward(self, brightness: Tensor, sigma: Tensor | None = None, nudge: Tensor | None = None) -> Tensor:
        """Peak brightness (B, N) to pictures (B, 1, H, W).

        `sigma` (1 or B, N) replaces the map's sizes. `nudge` (2, N) moves phosphenes down and right, in degrees.
        """
        with full_precision(brightness.device):
            peak = self._slots(brightness.to(self.weight.dtype))
            if sigma is None:
                lit_rows = self.rows * peak.transpose(2, 3).contiguous()
                tiles = torch.bmm(lit_rows.flatten(1, 2), self.columns).unflatten(1, (-1, self.side))
            elif self.elongated or nudge is not None or not torch.is_grad_enabled():
                tiles = sum_over_slots(self._profiles(sigma, nudge), peak * self.weight)
            else:
                tiles = RoundTiles.apply(self.offset, self._width(sigma), peak * self.weight, self.sampling == "area")
        if len(self.overflow_tile):
            tiles, overflow = tiles.split([math.prod(self.grid), len(self.overflow_tile)])
            tiles = self._add_overflow(tiles, overflow)
        picture = tiles.unflatten(0, self.grid).permute(2, 0, 3, 1, 4)
        picture = picture.reshape(-1, 1, self.grid[0] * self.side, self.grid[1] * self.side)
        return picture if picture.shape[2:] == self.shape else picture[:, :, : self.shape[0], : self.shape[1]]

    def _add_overflow(self, tiles: Tensor, overflow: Tensor) -> Tensor:
        if not torch.compiler.is_exporting():
            return tiles.index_add(0, self.overflow_tile, overflow)
        # ONNX Runtime's threads race when a scatter repeats an index, so an exported graph sums by a product.
        owners = torch.arange(len(tiles), device=tiles.device)[:, None] == self.overflow_tile
        return tiles + (owners.to(tiles.dtype) @ overflow.flatten(1)).unflatten(1, overflow.shape[1:])

    def _slots(self, values: Tensor) -> Tensor:
        """(B, N) to (group, B, slot, 1)."""
        gathered = values.index_select(1, self.owner.flatten()).unflatten(1, self.owner.shape)
        return gathered.transpose(0, 1).contiguous()[..., None]

    def _width(self, sigma: Tensor) -> Tensor:
        """Each slot's sigma in pixels, along each axis."""
        return self._slots(sigma) * self.per_degree

    def _profiles(self, sigma: Tensor, nudge: Tensor | None) -> Tensor:
        """Each slot's Gaussian along the rows and along the columns of its tile."""
        width, offset = self._width(sigma), self.offset
        if self.elongated:
            offset = offset - self.bead * width
        if nudge is not None:
            offset = offset - self._slots(nudge).transpose(0, 1)[:, :, None] * self.per_degree
        return profiles(distances(offset, width), width, self.sampling == "area")


def _beads(elongation: np.ndarray, orientation: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The round Gaussians of each phosphene: their owner, weight, and offset (down, right) in sigmas."""
    each_side = np.where(elongation > 1, np.ceil(REACH * elongation / _BEAD_PITCH), 0).astype(np.int64)
    owner, number = enumerate_repeats(2 * each_side + 1)
    stretch, angle = elongation[owner], np.radians(orientation[owner])
    along = (number - each_side[owner]) * _BEAD_PITCH / stretch
    weight = np.where(stretch > 1, _BEAD_PITCH * np.exp(-(along**2) / 2) / math.sqrt(2 * math.pi), 1)
    return owner, weight, along * np.sqrt(stretch**2 - 1) * np.stack([-np.sin(angle), np.cos(angle)])


def render(
    brightness: Tensor,
    x: Tensor,
    y: Tensor,
    sigma: Tensor,
    *,
    field: Sequence[float],
    resolution: Resolution = 256,
    sampling: str = "area",
    elongation: Sequence[float] | None = None,
    orientation: Sequence[float] | None = None,
) -> Tensor:
    """Draw phosphenes with gradients to `brightness` (B, N), `x` and `y` (N,) and `sigma` (N,) or (B, N)."""
    sigma = torch.atleast_2d(sigma)
    placed = [value.numpy(force=True) for value in (x, y, sigma.amax(0))]
    phosphenes = PhospheneMap(*placed, elongation=elongation, orientation=orientation)
    renderer = Renderer(phosphenes, VisualField.parse(field), resolution, sampling, brightness.dtype).to(
        brightness.device
    )
    position = torch.stack([-y, x])
    return renderer(brightness, sigma, position - position.detach())
