"""One full-size JPEG in one process: where its time goes, and what the papers' networks take."""

import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from imagecodecs import jpeg8_decode
from PIL import Image

from app.inference.device import CPU
from app.inference.networks import graph_for
from app.inference.runtime import Session
from app.pipeline.cpu import cpu_quota
from app.pipeline.examiner import Examiner
from app.pipeline.files import file_upload
from app.settings import Settings
from benchmarks.papers import BACKBONES, plain_views
from tests.dicoms import lossless_jpeg


def median_ms(work: Callable[[Any], object], inputs: Sequence[Any]) -> float:
    """After one call to warm up."""
    seconds = []
    for one in [inputs[0], *inputs]:
        start = time.perf_counter()
        work(one)
        seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds[1:])


def one_image(photographs: list[Path], papers: Path) -> list[list[str]]:
    files = [file for file in photographs if Image.open(file).size == (4000, 4000)][:12]
    contents = [file.read_bytes() for file in files]
    views = zip(*map(plain_views, contents[:3]), strict=True)
    theirs = sum(
        median_ms(Session(papers / f"{name}.onnx", cpu_quota()).run, pixels)
        for name, pixels in zip(BACKBONES, views, strict=True)
    )
    with closing(Examiner(Settings())) as examiner:
        ours = median_ms(partial(_examine, examiner), files)
    with closing(Examiner(Settings(threads=1))) as examiner:
        alone = median_ms(partial(_examine, examiner), files)
        parts = {"bare JPEG decode at half scale": median_ms(_bare_decode, contents)}
        parts |= (networks := _bare_networks(examiner))
    frames = [lossless_jpeg(Image.open(file)) for file in files[:3]]
    lossless = median_ms(partial(jpeg8_decode, colorspace="RGB", outcolorspace="RGB"), frames)
    return [
        ["a 4000×4000 JPEG", "ms"],
        ["the papers' two networks alone, fp32 on ONNX Runtime, all cores", f"{theirs:.0f}"],
        ["ours, from file to findings, all cores", f"{ours:.0f} ({ours / theirs:.2f} of theirs)"],
        *([f"{name}, one core", f"{ms:.0f}"] for name, ms in parts.items()),
        ["all the bundle's networks, one core", f"{sum(networks.values()):.0f}"],
        [
            "ours, from file to findings, one core",
            f"{alone:.0f} ({alone / sum(parts.values()):.2f} of the bare parts)",
        ],
        ["bare decode of the same pixels as lossless JPEG, one core", f"{lossless:.0f}"],
    ]


def _examine(examiner: Examiner, file: Path) -> None:
    list(examiner.examine_all([file_upload(file)]))


def _bare_decode(content: bytes) -> None:
    image = Image.open(BytesIO(content))
    image.draft(None, (image.width // 2, image.height // 2))
    image.load()


def _bare_networks(examiner: Examiner) -> dict[str, float]:
    bundle, times = examiner.networks.bundle, {}
    for spec in bundle.manifest.networks:
        looks = 2 if getattr(spec, "close_up", None) else 1
        blank = np.full((spec.view.height, spec.view.width, 3), 99, np.uint8)
        session = Session(bundle.folder / graph_for(spec, CPU), threads=1)
        name = f"bare {graph_for(spec, CPU)}" + (", two looks" if looks == 2 else "")
        times[name] = looks * median_ms(session.run, [blank] * 12)
    return times
