"""Bytes to pixels."""

from io import BytesIO

from PIL import Image

from app.imaging.picture import WORKING_SIDE, Picture


def decode(content: bytes) -> Picture:
    image = Image.open(BytesIO(content))
    size = image.size
    if max(size) >= 2 * WORKING_SIDE:
        image.draft("RGB", (size[0] // 2, size[1] // 2))
    return Picture(image.convert("RGB"), size)
