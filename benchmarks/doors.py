"""Every door, on a small and a large input."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from PIL import Image, ImageDraw

from benchmarks.servers import RETINA_SCREEN, Server, ours, taking_dicom
from tests.dicoms import optos
from tests.pictures import encode

_RETINA_LAB = str(Path(RETINA_SCREEN).with_name("retina-lab"))
_DICOM = "DICOM, lossless JPEG"
_FORMATS: dict[str, Callable[[Image.Image], bytes]] = {
    "JPEG": partial(encode, kind="JPEG"),
    "progressive JPEG": partial(encode, kind="JPEG", progressive=True),
    "PNG": partial(encode, kind="PNG", compress_level=1),
    "TIFF, plain": partial(encode, kind="TIFF"),
    "TIFF, LZW": partial(encode, kind="TIFF", compression="tiff_lzw"),
    _DICOM: lambda image: optos(image, PatientID=os.urandom(4).hex()),
}


def format_rows(small: Path, large: Path, repeats: int, work: Path) -> list[list[str]]:
    images = [Image.open(file) for file in (small, large)]
    rows = [["an upload, median ms", *("{}×{}".format(*image.size) for image in images)]]
    ways = [(name, write, Server.post) for name, write in _FORMATS.items()]
    ways.append((f"{_DICOM}, by C-STORE", _FORMATS[_DICOM], Server.store))
    with ours(work, settings=taking_dicom()) as server, TemporaryDirectory(dir=work) as folder:
        for name, write, send in ways:
            rows.append([name])
            for image in images:
                file, seconds = Path(folder, "image"), []
                for _ in range(repeats):
                    ImageDraw.Draw(marked := image.copy()).text((8, 8), os.urandom(4).hex())
                    file.write_bytes(write(marked))
                    seconds.append(send(server, file))
                rows[-1].append(f"{1000 * statistics.median(seconds):.0f}")
    return rows


def reading_rows(photographs: list[Path], work: Path) -> list[list[str]]:
    visits = {"one": photographs[:1], "eight": photographs[1:9]}
    routes = {
        "report": "/v1/eyes/{eye}/report",
        "report as FHIR": "/v1/eyes/{eye}/report.fhir",
        "report as PDF": "/v1/eyes/{eye}/report.pdf",
        "the eye's page": "/eyes/{eye}",
    }
    with ours(work) as server:
        for eye, files in visits.items():
            for file in files:
                server.post(file, eye)
        rows = [
            [name, *(_median_get(server, route.format(eye=eye)) for eye in visits)]
            for name, route in routes.items()
        ]
    return [["GET, median ms", "a visit of 1 image", "of 8"], *rows]


def command_rows(photographs: list[Path], work: Path) -> list[list[str]]:
    counts, rows = (1, min(64, len(photographs))), []
    with TemporaryDirectory(dir=work) as folder:

        def table(files: list[Path]) -> list[str | Path]:
            lines = [f"{file.resolve()},{n % 2}\n" for n, file in enumerate(files)]
            Path(folder, "labels.csv").write_text("".join(["image,glaucoma\n", *lines]))
            return [Path(folder, "labels.csv")]

        for command, arguments in [
            ([RETINA_SCREEN, "screen", "--json"], list),
            ([_RETINA_LAB, "evaluate", "--json"], table),
        ]:
            runs = [_timed([*command, *arguments(photographs[:count])]) for count in counts]
            rows.append([f"`{Path(command[0]).name} {command[1]}`", *runs])
    return [["command, with start-up", *(f"{count} full-size" for count in counts)], *rows]


def _median_get(server: Server, path: str) -> str:
    return f"{1000 * statistics.median(server.get(path) for _ in range(5)):.0f}"


def _timed(command: list[str | Path]) -> str:
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.01)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return f"{time.perf_counter() - start:.1f} s, {peak / 2**20:.0f} MB"
