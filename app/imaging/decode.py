"""Bytes to pixels."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from typing import IO

import numpy as np
from PIL import Image, TiffImagePlugin, UnidentifiedImageError
from PIL.ExifTags import IFD, Base

from app.imaging import exports, jpeg
from app.imaging.picture import WORKING_SIDE, Picture
from app.imaging.upright import (
    reduce_and_hash,
    reduce_and_hash_samples,
    reduced,
    upright,
    upright_size,
)
from app.screening.dates import Moment, parse_moment
from app.screening.dating import FileTimes, clue, is_placeholder
from app.screening.header import Header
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
_SIGNATURES = (jpeg.SIGNATURE, b"\x89PNG", *exports.TIFF_SIGNATURES)
DICOM = "application/dicom"
_BARE_DICOM = (b"\2\0\0\0UL", b"\2\0\1\0OB", *(b"\x08\0%c\0" % n for n in (0, 5, 8)))
"""How a file with no preamble starts."""
HEAD_BYTES = 132
"""Enough of a file to tell its format."""
_WEBP_COPIES = 4
"""Pillow holds this many full-size copies while it decodes a WebP."""
_MAX_SIDE = 65_535
_CAPTURE_TAGS = (
    (Base.DateTimeOriginal, Base.OffsetTimeOriginal),
    (Base.DateTimeDigitized, Base.OffsetTimeDigitized),
)
_UNPAINTED = (3, 251, 173)
"""A colour that no retina has."""


@dataclass(frozen=True)
class FileFacts:
    fingerprint: str
    """Equal for two files that hold the same picture (rule 4)."""
    media_type: str
    size: tuple[int, int]
    """Width and height, upright."""
    times: FileTimes
    header: Header | None = None
    """Of a DICOM file."""


def decode(content: bytes) -> Picture:
    return read(content)[0]


def read(content: bytes, max_pixels: int = MAX_PIXELS) -> tuple[Picture, FileFacts]:
    """Decode a file by its content, or raise a Refusal that names what is wrong with it."""
    if not content:
        raise Refusal("empty_file", "The file is empty. Export the image again.")
    with _refusing_damage(content):
        reader = _read_dicom if is_dicom(content) else _read_export
        return reader(content, max_pixels)


def read_stored(file: IO[bytes], side: int | None) -> Picture:
    """An original, for a person to see: at least `side` long if it can be, or else full size.

    It was checked when it was taken in, so nothing is hashed or decoded twice.
    """
    head = file.read(HEAD_BYTES)
    file.seek(0)
    with _refusing_damage(head):
        if not (is_dicom(head) or head.startswith(jpeg.SIGNATURE)):
            image = _loaded(Image.open(file, formats=list(_MEDIA_TYPES)))
            # Only after loading: Pillow turns a TIFF upright itself, and then drops the tag.
            return _shown(image, image.size, _orientation(image), side)
        frame, rgb = _stored_frame(file.read()) if is_dicom(head) else (file.read(), False)
        if isinstance(frame, Image.Image):
            return _shown(frame, frame.size, 1, side)
        layout = jpeg.read_layout(frame)
        factor = 1 if layout.lossless else _reduction(layout.size, side)
        image = jpeg.decode_scaled(frame, factor, rgb and not layout.names_colours)
        return _shown(image, layout.size, _orientation(image), side)


def _shown(
    image: Image.Image, size: tuple[int, int], orientation: int, side: int | None
) -> Picture:
    pixels = reduced(image, orientation, _reduction(image.size, side))
    return Picture(pixels, upright_size(size, orientation))


def _stored_frame(content: bytes) -> tuple[bytes | Image.Image, bool]:
    """And whether the header calls it RGB."""
    from app.imaging import dicom_file, dicom_pixels

    dataset = dicom_file.read_description(BytesIO(content))
    return dicom_pixels.frame_to_show(content, dataset), dicom_pixels.stored_as_rgb(dataset)


def is_dicom(head: bytes) -> bool:
    return head[128:HEAD_BYTES] == b"DICM" or head.startswith(_BARE_DICOM)


def is_image(head: bytes) -> bool:
    """Whether a file starts as one of the formats that `read` takes."""
    return is_dicom(head) or head.startswith((*_SIGNATURES, b"BM")) or head[8:12] == b"WEBP"


def declared_pixels(file: IO[bytes]) -> int:
    """What the header says that decoding will take, or 0 if it cannot be read."""
    dicom = is_dicom(file.read(HEAD_BYTES))
    with suppress(Exception):
        if dicom:
            from app.imaging import dicom_file, dicom_pixels

            dataset = dicom_file.read_description(file)
            return int(dataset.Rows) * int(dataset.Columns) * dicom_pixels.copies(dataset)
        image = Image.open(file, formats=list(_MEDIA_TYPES))
        return image.width * image.height * (_WEBP_COPIES if image.format == "WEBP" else 1)
    return 0


def exif_times(file: IO[bytes]) -> FileTimes:
    with suppress(Exception):
        return _times(Image.open(file, formats=list(_MEDIA_TYPES)))
    return FileTimes()


def _read_export(content: bytes, max_pixels: int) -> tuple[Picture, FileFacts]:
    # Pillow opens an MPO as its first JPEG.
    image = Image.open(BytesIO(content), formats=list(_MEDIA_TYPES))
    kind = "JPEG" if image.format == "MPO" else str(image.format)
    _check_size(kind, image.size, max_pixels // _WEBP_COPIES if kind == "WEBP" else max_pixels)
    factor = _reduction(image.size)
    exports.require_finished(content, image)
    layout = jpeg.read_layout(content) if kind == "JPEG" else None
    if layout and not layout.lossless:
        picture, fingerprint = _from_scan(content, layout, _orientation(image), factor)
    else:
        loaded = jpeg.decode_whole(content, layout) if layout else _only_page(image)
        # Only after loading: Pillow turns a TIFF upright itself, and then drops the tag.
        picture, fingerprint = _from_pixels(loaded, _orientation(image), factor)
    return picture, FileFacts(fingerprint, _MEDIA_TYPES[kind], picture.size, _times(image))


def _read_dicom(content: bytes, max_pixels: int) -> tuple[Picture, FileFacts]:
    from app.imaging import dicom_file, dicom_pixels

    dataset = dicom_file.read_description(BytesIO(content))
    header = dicom_file.header_of(dataset)
    dicom_pixels.require_photograph(dataset, header)
    size = int(dataset.Columns), int(dataset.Rows)
    _check_size("this kind of DICOM", size, max_pixels // dicom_pixels.copies(dataset))
    factor = _reduction(size)
    frame = dicom_pixels.read_frame(content, dataset)
    if isinstance(frame, dicom_pixels.JpegFrame):
        as_stored = dicom_pixels.stored_as_rgb(dataset) and not frame.layout.names_colours
        orientation = _orientation(Image.open(BytesIO(frame.content), formats=["JPEG"]))
        picture, fingerprint = _from_scan(*frame, orientation, factor, as_stored)
    elif isinstance(frame, Image.Image):
        picture, fingerprint = _from_pixels(frame, 1, factor)
    else:
        pixels, fingerprint = reduce_and_hash_samples(frame, factor)
        picture = Picture(pixels, size)
    times = FileTimes(clue(header.taken_at), dicom=True)
    return picture, FileFacts(fingerprint, DICOM, picture.size, times, header)


def _from_scan(
    content: bytes, layout: jpeg.Layout, orientation: int, factor: int, as_stored: bool = False
) -> tuple[Picture, str]:
    pixels = jpeg.decode_whole(content, layout, factor, as_stored)
    size = upright_size(layout.size, orientation)
    return Picture(upright(pixels, orientation), size), layout.scan_hash


def _from_pixels(image: Image.Image, orientation: int, factor: int) -> tuple[Picture, str]:
    pixels, fingerprint = reduce_and_hash(image, orientation, factor)
    return Picture(pixels, upright_size(image.size, orientation)), fingerprint


@contextmanager
def _refusing_damage(content: bytes) -> Iterator[None]:
    try:
        yield
    except (Refusal, MemoryError):
        raise
    # Pillow and pydicom raise almost any kind of error on a damaged file.
    except Exception as error:
        if kind := exports.unsupported_kind(content):
            raise Refusal(
                "unsupported_encoding",
                f"The file is {kind}, which cannot be read. Export it as 8-bit JPEG, PNG or TIFF.",
            ) from error
        known = content.startswith(_SIGNATURES) or is_dicom(content)
        if isinstance(error, UnidentifiedImageError) and not known:
            raise Refusal(
                "not_an_image",
                "The file is not an image. Send DICOM, JPEG, PNG, TIFF, BMP or WebP.",
            ) from error
        raise Refusal(
            "truncated_image", "The image is truncated or damaged. Export it and send it again."
        ) from error


def _check_size(kind: str, size: tuple[int, int], max_pixels: int) -> None:
    width, height = size
    if not width * height:
        raise ValueError("no pixels")
    if width * height > max_pixels or max(size) > _MAX_SIDE:
        raise Refusal(
            "too_many_pixels",
            f"The image is too large: {width}×{height} pixels. The limit for "
            f"{kind} is {max_pixels / 1e6:g} megapixels, and {_MAX_SIDE} pixels a side.",
        )


def _reduction(size: tuple[int, int], side: int | None = WORKING_SIDE) -> int:
    return 1 << max(0, (max(size) // side).bit_length() - 1) if side else 1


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


def _orientation(image: Image.Image) -> int:
    orientation = image.getexif().get(Base.Orientation)
    return orientation if isinstance(orientation, int) else 1


def _times(image: Image.Image) -> FileTimes:
    exif = image.getexif()
    tags = {**exif, **exif.get_ifd(IFD.Exif)}

    def first_good(*pairs: tuple[Base, Base]) -> Moment | None:
        for pair in pairs:
            # EXIF writes an unknown time or offset as zeros, or as blanks between colons.
            time, offset = (str(tags.get(tag, "")).strip("\0 :") for tag in pair)
            for text in (time + offset, time):
                with suppress(Refusal):
                    if (moment := parse_moment("EXIF", text)) and not is_placeholder(moment):
                        return moment
        return None

    return FileTimes(first_good(*_CAPTURE_TAGS), first_good((Base.DateTime, Base.OffsetTime)))
