"""How far an answer moves when a picture is saved again."""

from collections.abc import Iterator
from io import BytesIO

import numpy as np
from PIL import Image

from app.imaging.decode import decode
from training.card.figures import Figure, share
from training.card.reader import Reader

_FORMATS = {"TIFF": "without loss", "JPEG": "as JPEG of quality 95"}


def on_containers(reader: Reader) -> Iterator[Figure]:
    images = [image for image in reader.left_out("optos") if reader.assessment(image).scores]
    for kind, how in _FORMATS.items():
        close = []
        for image in images:
            with Image.open(image.path) as original, BytesIO() as file:
                original.save(file, kind, **({"quality": 95} if kind == "JPEG" else {}))
                again = reader.read(decode(file.getvalue())).scores or {}
            first = reader.assessment(image).scores or {}
            close.append(
                bool(again) and all(np.allclose(again[d], first[d], 0, 0.05) for d in first)
            )
        yield share("Every probability within 0.05", f"left-out Optos images, saved {how}", close)
