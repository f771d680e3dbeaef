"""What Pillow does not tell of a plain export: whether it is whole, and why it cannot be read."""

from contextlib import suppress
from io import BytesIO
from math import ceil, prod

import numpy as np
from PIL import Image
from PIL import TiffImagePlugin as tiff

from app.imaging import jpeg, stalled

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_USUAL_COMPRESSIONS = ("raw", "tiff_lzw", "jpeg", "tiff_adobe_deflate", "tiff_deflate", "packbits")
_BMP_HOLDS = {4: "JPEG", 5: "PNG"}
"""By a BMP's compression field."""


def require_finished(content: bytes, image: Image.Image) -> None:
    """Raise on a stalled copy. `image` is opened, and not yet loaded."""
    if not content.endswith(b"\0"):
        return
    data = memoryview(content)
    if isinstance(image, tiff.TiffImageFile):
        _require_finished_tiff(data, image.tag_v2)
    elif image.format == "BMP" and image.tile[0].codec_name == "raw":  # type: ignore[attr-defined]
        _, _, start, (_, row_bytes, _) = image.tile[0]  # type: ignore[attr-defined]
        # Some writers leave the last row unpadded.
        height = min(image.height, (len(data) - start) // row_bytes)
        rows = np.frombuffer(data, np.uint8, height * row_bytes, start)
        stalled.require_finished(rows.reshape(1, height, row_bytes))
    elif image.format == "WEBP":
        stalled.require_finished_stream(data[: 8 + int.from_bytes(data[4:8], "little")])


def unsupported_kind(content: bytes) -> str | None:
    """Of a file that could not be decoded: its kind, if that is the cause and not damage."""
    with suppress(Exception):
        if content.startswith(jpeg.SIGNATURE):
            return jpeg.unsupported_kind(content)
        if content.startswith(TIFF_SIGNATURES):
            return _unsupported_tiff(content)
        if content.startswith(b"BM") and int.from_bytes(content[2:6], "little") == len(content):
            return f"a BMP that holds a {_BMP_HOLDS[int.from_bytes(content[30:34], 'little')]}"
    return None


def _extent(tags: tiff.ImageFileDirectory_v2) -> slice:
    starts = tags.get(tiff.STRIPOFFSETS) or tags[tiff.TILEOFFSETS]
    lengths = tags.get(tiff.STRIPBYTECOUNTS) or tags.get(tiff.TILEBYTECOUNTS)
    return slice(
        min(starts), max(map(sum, zip(starts, lengths, strict=False))) if lengths else None
    )


def _require_finished_tiff(data: memoryview, tags: tiff.ImageFileDirectory_v2) -> None:
    pixels = _extent(tags)
    # Whatever was written after the pixels shows that the copy got past them.
    if pixels.stop and data[pixels.stop :].tobytes().strip(b"\0"):
        return
    if tags.get(tiff.COMPRESSION, 1) != 1:
        return stalled.require_finished_stream(data[pixels])
    if (bits := tags.get(tiff.BITSPERSAMPLE, (1,))[0]) not in (8, 16):
        return
    samples = tags.get(tiff.SAMPLESPERPIXEL, 1)
    planes = samples if tags.get(tiff.PLANAR_CONFIGURATION) == 2 else 1
    # Strips, laid end to end, are one tile.
    width, height = tags[tiff.IMAGEWIDTH], tags[tiff.IMAGELENGTH]
    columns, rows = tags.get(tiff.TILEWIDTH, width), tags.get(tiff.TILELENGTH, height)
    shape = planes, ceil(height / rows), ceil(width / columns), rows, columns * samples // planes
    kind = f"{'<' if tags.prefix == tiff.II else '>'}u{bits // 8}"
    tiles = np.frombuffer(data, kind, prod(shape), pixels.start).reshape(shape)
    stored = tiles.swapaxes(2, 3).reshape(planes, shape[1] * rows, -1)
    stalled.require_finished(stored[:, :height], bits)


def _unsupported_tiff(content: bytes) -> str | None:
    tags = tiff.ImageFileDirectory_v2(content[: 16 if b"+" in content[:4] else 8])
    file = BytesIO(content)
    file.seek(tags.next)
    tags.load(file)
    if _extent(tags).stop > len(content):
        return None
    compression = tags.get(tiff.COMPRESSION, 1)
    if tiff.COMPRESSION_INFO.get(compression) not in _USUAL_COMPRESSIONS:
        return f"a TIFF with compression {compression}"
    with suppress(OSError):
        Image.open(file, formats=["TIFF"])
        return None
    samples, bits = tags.get(tiff.SAMPLESPERPIXEL, 1), tags[tiff.BITSPERSAMPLE][0]
    return f"a TIFF with {samples} samples of {bits} bits to a pixel"
