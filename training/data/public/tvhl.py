"""The fundus photographs of the Traslational Visual Health Laboratory's set."""

from collections.abc import Iterator
from pathlib import Path

from training.data.public.rows import Row, rows_of, split_by_number

_GRADES = {"0": "none", "NPDR": "npdr", "PDR": "proliferative"}


def read(folder: Path) -> Iterator[Row]:
    files = {file.stem: file for file in folder.glob("EYE FUNDUS/*/*.jpg")}
    for row in rows_of(folder / "EYE FUNDUS.csv"):
        number, side, *_ = row["Name"].upper().split("_")
        edema = row["DME"] == "1"
        yield {
            "image": str(files.get(row["Name"], "")),
            "patient": number,
            "eye": f"{number}-{side}",
            "laterality": "right" if side == "OD" else "left",
            "split": split_by_number(number),
            "macular_edema": "present" if edema else "absent",
            # Diabetic edema is retinopathy, of a grade that is mostly not given.
            "diabetic_retinopathy_grade": _GRADES.get(row["DR"], "present" if edema else ""),
        }
