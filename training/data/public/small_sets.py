"""Sets from conventional cameras, each a folder with a `labels.csv`. Other columns pass through."""

from collections.abc import Iterator
from pathlib import Path

from app.screening.findings import EDEMA, GLAUCOMA, OTHER_ABNORMALITY, RETINOPATHY, Severity
from training.data.public.rows import Row, rows_of, split_by_name


def idrid(folder: Path) -> Iterator[Row]:
    for row in _rows(folder):
        row[f"{RETINOPATHY}_grade"] = list(Severity)[int(row.pop("retinopathy_grade"))]
        row[EDEMA] = "absent" if row.pop("macular_edema_risk") == "0" else "present"
        yield row | {"mask": row["mask"] and str(folder / row["mask"]), OTHER_ABNORMALITY: "absent"}


def hygd(folder: Path) -> Iterator[Row]:
    return _rows(folder)


def kim(folder: Path) -> Iterator[Row]:
    grades = {"normal": "none", "early": "mild", "advanced": "moderate"}
    return (r | _disc_crop(0.72) | {f"{GLAUCOMA}_grade": grades[r["stage"]]} for r in _rows(folder))


def acrima(folder: Path) -> Iterator[Row]:
    return (row | _disc_crop(0.62) for row in _rows(folder))


def hrf(folder: Path) -> Iterator[Row]:
    for row in _rows(folder):
        healthy = dict.fromkeys([RETINOPATHY, EDEMA, GLAUCOMA, OTHER_ABNORMALITY], "absent")
        labels = healthy if row["diagnosis"] == "healthy" else {row["diagnosis"]: "present"}
        yield row | labels | {"split": "test"}


def _rows(folder: Path) -> Iterator[Row]:
    for row in rows_of(folder / "labels.csv"):
        own = split_by_name(f"{folder.name}/{row.get('patient') or row['image']}")
        yield row | {
            "split": "test" if row.get("split") == "test" else own,
            "camera": "conventional",
        }


def _disc_crop(span: float) -> Row:
    """Landmarks for a crop of the disc that is about `span` disc-to-fovea distances wide."""
    return {"disc_x": "0.5", "disc_y": "0.5", "fovea_x": f"{0.5 + 1 / span:.3f}", "fovea_y": "0.5"}
