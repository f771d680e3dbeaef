"""Optos eyes, most with a choroidal tumour. They have no labels for our three diseases.

`tumours.csv` says where each eye's tumour lies, or `none` where the retina looks normal. Those
eyes are taken to be free of retinopathy and edema.
"""

from collections.abc import Iterator
from pathlib import Path

from training.data.public.rows import Row, rows_of

_SPLITS = {
    **dict.fromkeys(["g03", "g09", "g16", "g20"], "validation"),
    **dict.fromkeys(["g02", "g04", "g06", "g12", "g14", "g15", "g18", "g19", "g22"], "test"),
}


def read(folder: Path) -> Iterator[Row]:
    tumours = {row["eye"]: row for row in rows_of(Path(__file__).with_name("tumours.csv"))}
    for row in rows_of(folder / "labels.csv"):
        group = row.pop("split_group")
        row |= {"patient": group, "split": _SPLITS.get(group, "train"), "laterality": ""}
        if known := tumours.get(row["eye"]):
            row |= known | {"diabetic_retinopathy_grade": "none", "macular_edema": "absent"}
            row["other_abnormality"] = "absent" if known["tumour"] == "none" else "present"
        if not row["image"].startswith("angiograms/"):
            yield row | {"camera": "ultra_widefield"}
