"""The largest inputs that are accepted, set well above real use."""

from phosight.common.errors import PhosightError

ELECTRODES = 100_000
RESOLUTION = 4096
IMAGE_PIXELS = 150_000_000
TABLE_BYTES = 256 * 2**20
WORKBOOK_BYTES = 64 * 2**20
SHEET_CELLS = 30_000_000
ELONGATION = 20
RENDERED_PIXELS = 4_000_000_000
AXON_PIXELS = 1024**2
AXON_POINTS = 100_000_000
SWEEP_RUNS = 10_000
UPLOAD_BYTES = 200 * 2**20


def check(amount: float, bound: int, what: str) -> None:
    """Refuse an amount past its bound."""
    if amount > bound:
        raise PhosightError(f"{what}: {amount:,.0f} is past the limit of {bound:,}")
