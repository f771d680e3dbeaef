"""The structure of a JPEG file (ITU-T T.81, annex B), and decoding only whole ones."""

import hashlib
import math
import random
import re
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SIGNATURE = b"\xff\xd8\xff"
END = b"\xff\xd9"
NOISY_END = random.Random(0).randbytes(8192).replace(b"\xff", b"\x7f") + END

_LOOK_AHEAD = b"\xff\x00" * 8
"""As many bits as libjpeg reads past the last block, in a form that is no marker."""
_END_OF_IMAGE, _START_OF_SCAN = 0xD9, 0xDA
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SEQUENTIAL_HUFFMAN = {0xC0, 0xC1, 0xC3}
_PROGRESSIVE = {0xC2, 0xCA}
_LOSSLESS = {0xC3, 0xCB}
_USUAL = {0xC0, 0xC1, 0xC2, 0xC3}
_JPEG_LS_FRAME = re.compile(rb"\xff\xf7\x00[\x0b\x11]")
_COLOUR_SEGMENTS = {(0xE0, b"JFIF"): 14, (0xEE, b"Adob"): 12}
"""Their least lengths: libjpeg passes over a shorter one."""
# Any marker but a stuffed byte, a restart or padding.
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")
# Far more than any encoder writes. Each scan costs a pass over the whole image.
_MAX_SCANS, _MAX_SEGMENTS = 100, 10_000
_MAX_SIDE = 65_500
"""Of libjpeg."""


@dataclass(frozen=True)
class Layout:
    end: int
    """Where the last scan's data ends."""
    process: int
    """The frame's marker."""
    one_pass: bool
    """A decoder gives rows as it reads them, without waiting for the end marker."""
    scan_hash: str
    """Of a lossy file. A lossless one is known by its pixels."""
    size: tuple[int, int]
    bits: int
    channels: int
    height_at: int
    """Where the frame's header gives the height."""
    subsampled: bool
    names_colours: bool
    """A JFIF or Adobe segment, or subsampling, settles whether the channels are YCbCr."""

    @property
    def lossless(self) -> bool:
        return self.process in _LOSSLESS


def read_layout(content: bytes) -> Layout:
    """Raises ValueError unless the file has an end, and a scan for every part of every channel."""
    digest, view = hashlib.sha256(), memoryview(content)
    frame = scans = end = channels = height_at = 0
    dimensions, sampling, names_colours = b"", b"", False
    missing: set[tuple[int, int]] = set()
    found = _MARKER.search(content, 2)
    for _ in range(_MAX_SEGMENTS):
        if found is None:
            raise ValueError("no end marker")
        if (marker := found[0][1]) == _END_OF_IMAGE:
            break
        start = found.end()
        after = start + max(2, int.from_bytes(content[start : start + 2]))
        header = content[start + 2 : after]
        found = _MARKER.search(content, after)
        if marker in _FRAMES:
            if frame:
                raise ValueError("a second frame")
            frame, dimensions, channels = marker, header[:5], len(header[6::3])
            height_at, sampling = start + 3, header[7::3]
            names_colours |= len(set(sampling)) > 1
            missing = {(channel, k) for channel in header[6::3] for k in range(64)}
            digest.update(dimensions)
        elif len(header) >= _COLOUR_SEGMENTS.get((marker, header[:4]), math.inf):
            names_colours = True
        elif marker == _START_OF_SCAN:
            scans += 1
            end = found.start() if found else len(content)
            missing -= _finished_by(header, frame in _PROGRESSIVE)
            if frame not in _LOSSLESS:
                digest.update(view[after:end])
    else:
        raise ValueError("too many segments")
    if missing or not 0 < scans <= _MAX_SCANS:
        raise ValueError("scans are missing")
    return Layout(
        end=end,
        process=frame,
        one_pass=frame in _SEQUENTIAL_HUFFMAN and scans == 1,
        scan_hash=digest.hexdigest(),
        size=(int.from_bytes(dimensions[3:]), int.from_bytes(dimensions[1:3])),
        bits=int.from_bytes(dimensions[:1]),
        channels=channels,
        height_at=height_at,
        subsampled=set(sampling) != {0x11},
        names_colours=names_colours,
    )


def unsupported_kind(content: bytes) -> str | None:
    """What Pillow cannot decode, in a file that has its end marker."""
    if _JPEG_LS_FRAME.search(content[:128]):
        return "JPEG-LS" if content.endswith(END) else None
    layout = read_layout(content)
    if layout.bits != 8:
        return f"a JPEG of {layout.bits} bits"
    if layout.channels not in (1, 3, 4):
        return f"a JPEG of {layout.channels} channels"
    return None if layout.process in _USUAL else "an arithmetic or hierarchical JPEG"


def decode_whole(
    content: bytes, layout: Layout, factor: int = 1, as_stored: bool = False
) -> Image.Image:
    """Decode at 1/`factor` scale, and raise if the file was cut short.

    On meeting an end marker too early, libjpeg fills in the rest and Pillow says nothing. So the
    marker is withheld, and the decoder runs dry. Where it needs the marker, the file is decoded
    again with noise before it, which changes the pixels only if data was missing there.
    """

    def decode(ending: bytes) -> Image.Image:
        data = b"".join([memoryview(content)[: layout.end], ending])
        return decode_scaled(data, factor, as_stored)

    if layout.one_pass:
        return decode(_LOOK_AHEAD)
    image = decode(END)
    if image.tobytes() != decode(NOISY_END).tobytes():
        raise ValueError("the last scan is incomplete")
    return image


def decode_scaled(content: bytes, factor: int, as_stored: bool) -> Image.Image:
    """At 1/`factor` scale, down to an eighth."""
    image = Image.open(BytesIO(content), formats=["JPEG"])
    if factor > 1:
        image.draft(None, (max(1, image.width // factor), max(1, image.height // factor)))
    if as_stored and image.mode == "RGB":
        # Tells libjpeg that the channels need no conversion.
        image.tile = [image.tile[0]._replace(args=("RGB", "RGB"))]
    image.load()
    return image


def decode_lossless(content: bytes, layout: Layout) -> NDArray[np.uint8] | Image.Image:
    """Eight-bit samples as stored. The usual kind comes as an array, which hashes with no copy.

    Every row after the one where its data ran out, libjpeg fills with mid-grey. So it is asked for
    a row more than there is: if that is not grey, the data lasted through the real ones.
    """
    import imagecodecs

    width, height = layout.size
    if layout.one_pass and layout.channels == 3 and not layout.subsampled and height < _MAX_SIDE:
        view, at = memoryview(content), layout.height_at
        taller = b"".join([view[:at], (height + 1).to_bytes(2), view[at + 2 : layout.end], END])
        samples = np.empty((height + 1, width, 3), np.uint8)
        imagecodecs.jpeg8_decode(taller, colorspace="RGB", outcolorspace="RGB", out=samples)
        if (samples[height] != 128).any():
            return samples[:height]
        del samples, taller
    return decode_whole(content, layout, as_stored=True)


def _finished_by(scan_header: bytes, progressive: bool) -> set[tuple[int, int]]:
    """The (channel, coefficient) pairs whose last bit this scan holds."""
    first, last, approximation = scan_header[-3:] if progressive else (0, 63, 0)
    if approximation & 0x0F:
        return set()
    return {(channel, k) for channel in scan_header[1:-3:2] for k in range(first, last + 1)}
