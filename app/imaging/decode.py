"""Bytes to pixels."""

import random
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from typing import IO

import numpy as np
from PIL import Image, TiffImagePlugin, UnidentifiedImageError
from PIL.ExifTags import IFD, Base

from app.imaging import jpeg
from app.imaging.picture import WORKING_SIDE, Picture
from app.imaging.upright import reduce_and_hash, upright, upright_size
from app.screening.dates import Moment, parse_moment
from app.screening.refusal import Refusal

MAX_PIXELS = 64_000_000
# The size is checked here, against the caller's limit, before anything is decoded.
Image.MAX_IMAGE_PIXELS = None
# glibc keeps freed blocks of up to 32 MB for each thread, and Pillow's own are 16 MB. Larger ones
# go straight back to the system.
Image.core.set_block_size(128 * 2**20)  # type: ignore[attr-defined]

_MEDIA_TYPES = {
    "JPEG": "image/jpeg",
    "PNG": "image/png",
    "TIFF": "image/tiff",
    "BMP": "image/bmp",
    "WEBP": "image/webp",
}
_SIGNATURES = (jpeg.SIGNATURE, b"\x89PNG", b"II*\0", b"MM\0*")
_WEBP_COPIES = 4
"""Pillow holds this many full-size copies while it decodes a WebP."""
_MAX_SIDE = 65_535
_TIME_TAGS = (
    (Base.DateTimeOriginal, Base.OffsetTimeOriginal),
    (Base.DateTimeDigitized, Base.OffsetTimeDigitized),
    (Base.DateTime, Base.OffsetTime),
)
_LOOK_AHEAD = b"\xff\x00" * 8
"""As many bits as libjpeg reads past the last block, in a form that is no marker."""
_UNPAINTED = (3, 251, 173)
"""A colour that no retina has."""
_NOISE = random.Random(0).randbytes(8192).replace(b"\xff", b"\x7f")


@dataclass(frozen=True)
class FileFacts:
    fingerprint: str
    """Equal for two files that hold the same picture (rule 4)."""
    media_type: str
    size: tuple[int, int]
    """Width and height, upright."""
    taken_at: Moment | None


def decode(content: bytes) -> Picture:
    return read(content)[0]


def read(content: bytes, max_pixels: int = MAX_PIXELS) -> tuple[Picture, FileFacts]:
    """Decode a file by its content, or raise a Refusal that names what is wrong with it."""
    if not content:
        raise Refusal("empty_file", "The file is empty. Export the image again.")
    with _refusing_damage(content):
        # Pillow opens an MPO as its first JPEG.
        image = Image.open(BytesIO(content), formats=list(_MEDIA_TYPES))
        kind = "JPEG" if image.format == "MPO" else str(image.format)
        _check_size(image, max_pixels // _WEBP_COPIES if kind == "WEBP" else max_pixels)
        layout = jpeg.read_layout(content) if kind == "JPEG" else None
        factor = _reduction(image.size)
        if layout and not layout.lossless:
            orientation, fingerprint = _orientation(image), layout.scan_hash
            pixels = upright(_whole_jpeg(content, layout, factor), orientation)
        else:
            loaded = _whole_jpeg(content, layout, 1) if layout else _only_page(image)
            # Only after loading: Pillow turns a TIFF upright itself, and then drops the tag.
            orientation = _orientation(image)
            pixels, fingerprint = reduce_and_hash(loaded, orientation, factor)
        size = upright_size(image.size, orientation)
        facts = FileFacts(fingerprint, _MEDIA_TYPES[kind], size, _taken_at(image))
        return Picture(pixels, size), facts


def declared_pixels(file: IO[bytes]) -> int:
    """What the header says that decoding will take, or 0 if it cannot be read."""
    with suppress(Exception):
        image = Image.open(file, formats=list(_MEDIA_TYPES))
        return image.width * image.height * (_WEBP_COPIES if image.format == "WEBP" else 1)
    return 0


@contextmanager
def _refusing_damage(content: bytes) -> Iterator[None]:
    try:
        yield
    except (Refusal, MemoryError):
        raise
    # Pillow's readers raise almost any kind of error on a damaged file.
    except Exception as error:
        if isinstance(error, UnidentifiedImageError) and not content.startswith(_SIGNATURES):
            raise Refusal(
                "not_an_image", "The file is not an image. Send JPEG, PNG, TIFF, BMP or WebP."
            ) from error
        raise Refusal(
            "truncated_image", "The image is truncated or damaged. Export it and send it again."
        ) from error


def _check_size(image: Image.Image, max_pixels: int) -> None:
    if image.width * image.height > max_pixels or max(image.size) > _MAX_SIDE:
        raise Refusal(
            "too_many_pixels",
            f"The image is too large: {image.width}×{image.height} pixels. The limit for "
            f"{image.format} is {max_pixels / 1e6:g} megapixels, and {_MAX_SIDE} pixels a side.",
        )


def _reduction(size: tuple[int, int]) -> int:
    return 1 << max(0, (max(size) // WORKING_SIDE).bit_length() - 1)


def _only_page(image: Image.Image) -> Image.Image:
    if isinstance(image, TiffImagePlugin.TiffImageFile) and image.is_animated:
        first = image.size
        image.seek(1)
        # A smaller second page is a thumbnail.
        if max(image.size) >= max(first):
            raise Refusal("several_pages", "The TIFF holds several images. Send one to a file.")
        image.seek(0)
    return _whole_png(image) if image.format == "PNG" else _loaded(image)


def _whole_png(image: Image.Image) -> Image.Image:
    """Pillow says nothing when a well-formed PNG has too few rows, so see what it paints over."""
    if image.mode not in ("RGB", "RGBA"):
        return _loaded(image)
    image.im = Image.new(image.mode, image.size, _UNPAINTED).im
    # Two rows, as the last pass of an interlaced file paints every other one.
    corner = (image.width - 1, max(0, image.height - 2), image.width, image.height)
    if (np.asarray(image.crop(corner).convert("RGB")) == _UNPAINTED).all(axis=-1).any():
        raise ValueError("rows are missing")
    return image


def _loaded(image: Image.Image) -> Image.Image:
    image.load()
    return image


def _whole_jpeg(content: bytes, layout: jpeg.Layout, factor: int) -> Image.Image:
    """Decode a JPEG, and raise if it was cut short.

    On meeting an end marker too early, libjpeg fills in the rest and Pillow says nothing. So the
    marker is withheld, and the decoder runs dry. Where it needs the marker, the file is decoded
    again with noise before it, which changes the pixels only if data was missing there.
    """
    data = memoryview(content)[: layout.end]
    if layout.one_pass:
        return _draft(b"".join([data, _LOOK_AHEAD]), factor)
    image = _draft(b"".join([data, b"\xff\xd9"]), factor)
    if image.tobytes() != _draft(b"".join([data, _NOISE, b"\xff\xd9"]), factor).tobytes():
        raise ValueError("the last scan is incomplete")
    return image


def _draft(content: bytes, factor: int) -> Image.Image:
    image = Image.open(BytesIO(content), formats=["JPEG"])
    if factor > 1:
        image.draft(None, (max(1, image.width // factor), max(1, image.height // factor)))
    return _loaded(image)


def _orientation(image: Image.Image) -> int:
    orientation = image.getexif().get(Base.Orientation)
    return orientation if isinstance(orientation, int) else 1


def _taken_at(image: Image.Image) -> Moment | None:
    exif = image.getexif()
    tags = {**exif, **exif.get_ifd(IFD.Exif)}
    for time_tag, offset_tag in _TIME_TAGS:
        # EXIF writes an unknown time or offset as zeros, or as blanks between colons.
        time, offset = (str(tags.get(tag, "")).strip("\0 :") for tag in (time_tag, offset_tag))
        with suppress(Refusal):
            if time:
                return parse_moment("The time inside the file", time + offset)
    return None
