"""Units as people spell them, in lower case, each with its size in our own unit. The empty one is the default."""

import math


def _spelt(size: float, *spellings: str) -> dict[str, float]:
    return dict.fromkeys(spellings, size)


DEGREES = _spelt(1, "", "deg", "degs", "degree", "degrees", "dva", "deg visual angle", "degrees of visual angle")
DEGREES |= _spelt(180 / math.pi, "rad", "rads", "radian", "radians") | _spelt(1 / 60, "arcmin")
MILLIMETRES = _spelt(1, "", "mm") | _spelt(10, "cm") | _spelt(1e-3, "um", "micron", "microns")
MICROMETRES = {unit: round(size * 1e3, 9) for unit, size in MILLIMETRES.items()} | {"": 1.0}
MICROAMPS = _spelt(1, "", "ua", "microamp", "microamps", "microamperes") | _spelt(1e3, "ma") | _spelt(1e6, "a")
SECONDS = _spelt(1, "", "s", "sec", "secs", "second", "seconds") | _spelt(1e-3, "ms", "msec", "milliseconds")
SECONDS |= _spelt(1e-6, "us", "usec", "microseconds") | _spelt(1e-9, "ns") | _spelt(60, "min", "minutes")
MILLISECONDS = {unit: round(size * 1e3, 9) for unit, size in SECONDS.items()} | {"": 1.0}
MICROSECONDS = {unit: round(size * 1e6, 9) for unit, size in SECONDS.items()} | {"": 1.0}
HERTZ = _spelt(1, "", "hz", "pps") | _spelt(1e3, "khz")
RATIO = _spelt(1, "", "ratio", "relative", "fraction", "a.u.", "au") | _spelt(0.01, "%", "percent", "pct")
COUNT = _spelt(1, "")
PIXELS = ("px", "pix", "pixel", "pixels")
ALL = {*DEGREES, *MILLIMETRES, *MICROAMPS, *SECONDS, *HERTZ, *RATIO, *PIXELS, "nc", "v", "mv"} - {""}


def spelling(text: str) -> str:
    """Lower-case text in which the signs for micro and degrees are letters."""
    return text.lower().translate({ord("µ"): "u", ord("μ"): "u", ord("°"): " deg", ord("º"): " deg"}).strip()
