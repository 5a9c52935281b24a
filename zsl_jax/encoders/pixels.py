"""An image file to the square of RGB pixels that a network sees."""

import warnings
from pathlib import Path

import numpy as np
from jaxtyping import UInt8
from PIL import Image, ImageOps, UnidentifiedImageError

from zsl_jax.errors import ZslError

MAX_PIXELS = 120_000_000
MAX_SIDE = 65_535
_TOO_LARGE = f"it is over the limit of {MAX_PIXELS:,} pixels, or {MAX_SIDE:,} on a side"
# Left to itself, Pillow would hand a PostScript file named .jpg to Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "JPEG2000", "PPM")


def read_square(
    path: Path, size: int, crop_fraction: float, resampling: Image.Resampling
) -> UInt8[np.ndarray, "size size 3"]:
    """The image's centre, upright and in RGB, as timm's evaluation transform cuts it."""
    try:
        # Pillow warns of sizes under our limit, and of odd metadata that changes no pixel.
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS or max(image.size) > MAX_SIDE:
                raise Image.DecompressionBombError
            ImageOps.exif_transpose(image, in_place=True)
            box = _centre_box(image.width, image.height, size, crop_fraction)
            return np.asarray(_as_rgb(image).resize((size, size), resampling, box))
    except Exception as error:  # Pillow's decoders meet damage with errors of many kinds.
        raise ZslError(f"{path}: {_cause(error)}.") from error


def _cause(error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return f"{_TOO_LARGE}; scale it down"
    if isinstance(error, UnidentifiedImageError):
        return "it is damaged, or in a format that can't be read; save it as JPEG or PNG"
    return f"it can't be read ({getattr(error, 'strerror', None) or error})"


def _as_rgb(image: Image.Image) -> Image.Image:
    # `convert` would clip deep pixels at 255, and give a white picture. Deep PGM opens as "I".
    if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)).convert("RGB")
    if image.mode in ("I", "F"):
        raise ValueError("signed and 32-bit pixels have no fixed white; save it with 8 or 16 bits")
    if not image.has_transparency_data:
        return image.convert("RGB")
    # What lies under transparent pixels is arbitrary, and no viewer shows it.
    layer = image.convert("RGBA")
    paper = Image.new("RGB", image.size, "white")
    paper.paste(layer, mask=layer)
    return paper


def _centre_box(
    width: int, height: int, size: int, crop_fraction: float
) -> tuple[float, float, float, float]:
    """What remains after scaling the short side to `size / crop_fraction` and cropping to `size`.

    Resampling just this differs only in rounding, and never blows a thin strip up to gigabytes.
    """
    short_side = int(size / crop_fraction)

    def span(side: int) -> tuple[float, float]:
        scaled = short_side * side // min(width, height)
        start = round((scaled - size) / 2)
        return start * side / scaled, (start + size) * side / scaled

    (left, right), (top, bottom) = span(width), span(height)
    return left, top, right, bottom
