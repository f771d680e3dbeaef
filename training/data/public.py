"""The public sets that the shipped bundle is made from.

`marks.csv` is model-labelled: the disc and fovea as fractions of the image; `quality`, which is
`good`, the DLIFS criterion that fails, or blank for unsure; and `pole`, which is `clear` where the
posterior pole is taken to be free of retinopathy. The model card gives the method.
"""

import csv
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

from PIL import Image

from app.imaging.decode import decode
from app.imaging.views import Landmarks
from app.screening.refusal import Refusal

Split: TypeAlias = Literal["train", "validation", "test"]

EDEMA, RETINOPATHY, GLAUCOMA = "macular_edema", "diabetic_retinopathy", "glaucoma"
SETS = ("optos", "idrid", "hygd", "kim", "acrima", "hrf")

_OPTOS_SPLITS: dict[str, Split] = {
    **dict.fromkeys(["g03", "g09", "g16", "g20"], "validation"),
    **dict.fromkeys(["g02", "g04", "g06", "g12", "g14", "g15", "g18", "g19", "g22"], "test"),
}
_KIM_STAGES = ("normal", "early", "advanced")


@dataclass(frozen=True)
class PublicImage:
    source: str
    path: Path
    eye: str
    patient: str
    split: Split
    grades: dict[str, int] = field(default_factory=dict)
    """Severity by disease, where known. 0 is absent."""
    marks: tuple[float, ...] | None = None
    quality: str | None = None
    clear_pole: bool = False
    lesion_mask: Path | None = None

    def pixels(self) -> Image.Image:
        return decode(self.path.read_bytes()).pixels

    def landmarks(self, size: tuple[int, int]) -> Landmarks | None:
        if self.marks is None:
            return None
        disc_x, disc_y, fovea_x, fovea_y = self.marks
        width, height = size
        return Landmarks((disc_x * width, disc_y * height), (fovea_x * width, fovea_y * height))


def read_public_sets(folder: Path) -> list[PublicImage]:
    if missing := [name for name in SETS if not (folder / name / "labels.csv").is_file()]:
        raise Refusal(
            "missing_data",
            f"{folder} must be a folder of public sets, each with a labels.csv. "
            f"Missing: {', '.join(missing)}. docs/training.md gives the layout.",
        )
    marks = {row["image"]: row for row in _rows(Path(__file__).with_name("marks.csv"))}
    return [
        _image(folder / source, row, marks.get(f"{source}/{row['image']}"))
        for source in SETS
        for row in _rows(folder / source / "labels.csv")
        if not row["image"].startswith("angiograms/")
    ]


def _rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines()))


def _image(folder: Path, row: dict[str, str], marks: dict[str, str] | None) -> PublicImage:
    source = folder.name
    patient = f"{source}/{row.get('split_group') or row.get('patient') or row['image']}"
    places = ("disc_x", "disc_y", "fovea_x", "fovea_y")
    return PublicImage(
        source=source,
        path=folder / row["image"],
        eye=f"{source}/{row.get('eye') or row['image']}",
        patient=patient,
        split=_split(source, row, patient),
        grades=_grades(source, row),
        marks=tuple(float(marks[place]) for place in places) if marks else None,
        quality=marks["quality"] or None if marks else None,
        clear_pole=bool(marks and marks["pole"]),
        lesion_mask=folder / row["mask"] if row.get("mask") else None,
    )


def _split(source: str, row: dict[str, str], patient: str) -> Split:
    if source == "optos":
        return _OPTOS_SPLITS.get(row["split_group"], "train")
    if source == "hrf" or row.get("split") == "test":
        return "test"
    return "validation" if zlib.crc32(patient.encode()) % 6 == 0 else "train"


def _grades(source: str, row: dict[str, str]) -> dict[str, int]:
    match source:
        case "idrid":
            return {
                RETINOPATHY: int(row["retinopathy_grade"]),
                EDEMA: int(row["macular_edema_risk"]),
            }
        case "kim":
            return {GLAUCOMA: _KIM_STAGES.index(row["stage"])}
        case "hygd" | "acrima":
            # Their glaucoma is not staged, and ranks with Kim's advanced.
            return {GLAUCOMA: 2 * int(row["glaucoma"])}
        case "hrf" if row["diagnosis"] == "healthy":
            return dict.fromkeys([RETINOPATHY, EDEMA, GLAUCOMA], 0)
        case "hrf":
            return {row["diagnosis"]: 1}
    return {}
