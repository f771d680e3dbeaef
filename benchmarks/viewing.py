"""Peak memory while three people view a 64-megapixel image and a station sends another.

python -m benchmarks.viewing PHOTOGRAPH [FORMAT...] measures some formats alone.
"""

import sys
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, ImageChops, ImageDraw
from pydicom import uid

from benchmarks.servers import Server, ours
from tests.dicoms import optos, wrap
from tests.pictures import encode

_SIDE, _VIEWERS = 8000, 3


def _sideways(image: Image.Image) -> bytes:
    (exif := Image.Exif())[0x0112] = 6
    return encode(image.transpose(Image.Transpose.ROTATE_90), exif=exif)


def _uncompressed_dicom(image: Image.Image) -> bytes:
    return wrap(image.tobytes(), image.size, uid.ExplicitVRLittleEndian)


FORMATS: dict[str, tuple[int, Callable[[Image.Image], bytes]]] = {
    "JPEG": (_SIDE, encode),
    "JPEG, turned": (_SIDE, _sideways),
    "progressive JPEG": (_SIDE, partial(encode, progressive=True)),
    "progressive JPEG, 4:4:4": (_SIDE, partial(encode, progressive=True, subsampling=0)),
    "PNG": (_SIDE, partial(encode, kind="PNG", compress_level=1)),
    "PNG with alpha": (_SIDE, lambda image: encode(image.convert("RGBA"), "PNG", compress_level=1)),
    "TIFF, LZW": (_SIDE, partial(encode, kind="TIFF", compression="tiff_lzw", tiffinfo={317: 2})),
    "DICOM, lossless JPEG": (_SIDE, optos),
    # As large as the default limits let these be.
    "TIFF, plain": (6600, partial(encode, kind="TIFF")),
    "DICOM, uncompressed": (6600, _uncompressed_dicom),
    "BMP": (6600, partial(encode, kind="BMP")),
    "WebP": (4000, partial(encode, kind="WEBP", method=0)),
}


def viewing_rows(photograph: Path, work: Path, names: Collection[str] = FORMATS) -> list[list[str]]:
    rows = [["peak MB", "megapixels", "MB a file", "an upload alone", "beside three viewers"]]
    for name in names:
        side, write = FORMATS[name]
        image = _enlarged(photograph, side)
        first = write(image)
        ImageDraw.Draw(image).rectangle((0, 0, 64, 64), "white")
        second = write(image)
        with ours(work) as server:
            alone = _peak(server, partial(_send, server, first))
            viewers = [partial(_view, server, turn) for turn in range(_VIEWERS)]
            beside = _peak(server, partial(_send, server, second), *viewers)
        figures = side**2 / 1e6, len(first) / 2**20, alone, beside
        rows.append([name, *(f"{figure:.0f}" for figure in figures)])
    return rows


def _enlarged(photograph: Path, side: int) -> Image.Image:
    """With a sensor's grain, without which a lossless file would be far smaller than a camera's."""
    grain = np.random.default_rng(0).integers(0, 4, (side, side, 3), np.uint8)
    smooth = Image.open(photograph).resize((side, side), Image.Resampling.BILINEAR)
    return ImageChops.add(smooth, Image.fromarray(grain))


def _send(server: Server, content: bytes) -> None:
    eye = {"patient_id": "P17", "laterality": "L"}
    answer = server.web.post("/v1/screen", files={"image": BytesIO(content)}, data=eye)
    if answer.raise_for_status().json()["images"][0]["status"] == "rejected":
        raise RuntimeError(answer.text)


def _view(server: Server, turn: int) -> None:
    """All start on the full size. Between them, they then ask for all else that shows it."""
    chart = server.web.get("/v1/eyes/P17-L/chart").json()
    image_id, details = min(chart["images"].items(), key=lambda each: each[1]["number"])
    image = f"/v1/images/{image_id}"
    others = [
        *(f"{image}/rendition?size=preview", f"{image}/feedback"),
        *("/v1/eyes/P17-L/report.pdf", "/v1/patients/P17/report.pdf"),
    ]
    whole = f"{image}/rendition", f"{image}/maps/{min(details['maps'])}", f"{image}/original"
    for path in (*whole, *others[turn::_VIEWERS]):
        server.get(path)


def _peak(server: Server, *jobs: Callable[[], None]) -> float:
    """Sampled, as only Linux keeps a high-water mark. A large image is held for far longer."""
    peak = 0
    with ThreadPoolExecutor(len(jobs)) as pool:
        running = [pool.submit(job) for job in jobs]
        while wait(running, timeout=0.005).not_done:
            peak = max(peak, server.process.memory_info().rss)
    for job in running:
        job.result()
    return peak / 2**20


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        for row in viewing_rows(Path(sys.argv[1]), Path(folder), sys.argv[2:] or FORMATS):
            print(*row, sep=" | ")
