"""Distinct, full-size, gradable Optos files, made from the few that are public."""

import random
from itertools import cycle
from pathlib import Path

from PIL import Image, ImageDraw, JpegImagePlugin

from app.imaging.decode import decode
from app.inference.bundle import Bundle
from app.inference.networks import Networks
from tests.dicoms import optos


def distinct_photographs(data: Path, folder: Path, count: int) -> list[Path]:
    """Each has another mark in its corner, and its original's JPEG tables."""
    files = [folder / f"{number:04}.jpg" for number in range(count)]
    if files[-1].exists():
        return files
    folder.mkdir(parents=True, exist_ok=True)
    networks = Networks(Bundle.open(), threads=1)
    exports = sorted((data / "optos" / "full").glob("[0-9]*.jpg"))
    gradable = [f for f in exports if networks.gate(decode(f.read_bytes())).quality.gradable]
    for number, (file, export) in enumerate(zip(files, cycle(gradable))):
        with Image.open(export) as image:
            ImageDraw.Draw(image).text((8, 8), str(number), "white")
            assert isinstance(image, JpegImagePlugin.JpegImageFile)
            image.save(file, quality="keep", subsampling="keep")
    return files


def as_dicom(photographs: list[Path], folder: Path) -> list[Path]:
    """Lossless, as an Optos sends them, and each of another patient."""
    folder.mkdir(parents=True, exist_ok=True)
    files = [folder / f"{photograph.stem}.dcm" for photograph in photographs]
    for file, photograph in zip(files, photographs, strict=True):
        if not file.exists():
            file.write_bytes(optos(Image.open(photograph), PatientID=file.stem))
    return files


def mixed_sizes(data: Path) -> list[Path]:
    """200 files: every Optos photograph, from 512 to 4000 pixels, and conventional ones."""
    widefield = [file for file in (data / "optos").glob("*/*") if file.parent.name != "angiograms"]
    files = [*sorted(widefield), *sorted((data / "idrid").rglob("*.jpg"))][:200]
    return random.Random(0).sample(files, len(files))
