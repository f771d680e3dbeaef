"""The structure of a JPEG file (ITU-T T.81, annex B), read without decoding it."""

import hashlib
import re
from dataclasses import dataclass

SIGNATURE = b"\xff\xd8\xff"

_END_OF_IMAGE, _START_OF_SCAN = 0xD9, 0xDA
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SEQUENTIAL_HUFFMAN = {0xC0, 0xC1, 0xC3}
_PROGRESSIVE = {0xC2, 0xCA}
_LOSSLESS = {0xC3, 0xCB}
# Any marker but a stuffed byte, a restart or padding.
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")
# Far more than any encoder writes. Each scan costs a pass over the whole image.
_MAX_SCANS, _MAX_SEGMENTS = 100, 10_000


@dataclass(frozen=True)
class Layout:
    end: int
    """Where the last scan's data ends."""
    lossless: bool
    one_pass: bool
    """A decoder gives rows as it reads them, without waiting for the end marker."""
    scan_hash: str


def read_layout(content: bytes) -> Layout:
    """Raises ValueError unless the file has an end, and a scan for every part of every channel."""
    digest, view = hashlib.sha256(), memoryview(content)
    frame = scans = end = 0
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
            frame = marker
            missing = {(channel, k) for channel in header[6::3] for k in range(64)}
            digest.update(header[:5])
        elif marker == _START_OF_SCAN:
            scans += 1
            end = found.start() if found else len(content)
            missing -= _finished_by(header, frame in _PROGRESSIVE)
            digest.update(view[after:end])
    else:
        raise ValueError("too many segments")
    if missing or not 0 < scans <= _MAX_SCANS:
        raise ValueError("scans are missing")
    one_pass = frame in _SEQUENTIAL_HUFFMAN and scans == 1
    return Layout(end, frame in _LOSSLESS, one_pass, digest.hexdigest())


def _finished_by(scan_header: bytes, progressive: bool) -> set[tuple[int, int]]:
    """The (channel, coefficient) pairs whose last bit this scan holds."""
    first, last, approximation = scan_header[-3:] if progressive else (0, 63, 0)
    if approximation & 0x0F:
        return set()
    return {(channel, k) for channel in scan_header[1:-3:2] for k in range(first, last + 1)}
