"""ODIR-5K. Only the keywords are each eye's own: the 0/1 columns are the patient's."""

import re
from collections.abc import Iterator
from pathlib import Path

from training.data.public.rows import Row, rows_of, split_by_number

_GRADES = {
    "proliferative diabetic retinopathy": "proliferative",
    "severe proliferative diabetic retinopathy": "proliferative",
    "severe nonproliferative retinopathy": "severe",
    "moderate non proliferative retinopathy": "moderate",
    "mild nonproliferative retinopathy": "mild",
    "diabetic retinopathy": "present",
}
_LIKE_RETINOPATHY = re.compile("hypertensive|occlusion|hemorrhage|laser|diabetic|proliferative")
_SAYS_NOTHING = re.compile(
    "cataract|opacity|vitreous|dust|quality|laser|tessellated|suspect|suspicious|invisible|offset"
)
"""Of the retina, which may or may not show another abnormality."""


def read(folder: Path) -> Iterator[Row]:
    # The same patient's row repeats for each image.
    for number, row in {row["ID"]: row for row in rows_of(folder / "full_df.csv")}.items():
        for side in ("Left", "Right"):
            words = [w.strip() for w in re.split("[,，]", row[f"{side}-Diagnostic Keywords"])]
            yield _labels(words) | {
                "image": f"preprocessed_images/{row[f'{side}-Fundus']}",
                "patient": number,
                "laterality": side.lower(),
                "split": split_by_number(number),
                "camera": "conventional",
                "diagnosis": "; ".join(words),
            }


def _labels(words: list[str]) -> Row:
    text, others = ",".join(words), set(words) - {*_GRADES, "normal fundus", "glaucoma"}
    grade = next((grade for name, grade in _GRADES.items() if name in words), None)
    grade = grade or ("" if _LIKE_RETINOPATHY.search(text) else "none")
    named = any(not _SAYS_NOTHING.search(word) for word in others)
    unsure = others and "normal fundus" not in words
    return {
        "diabetic_retinopathy_grade": grade,
        # There is no label for edema, but mild retinopathy has no exudates by definition.
        "macular_edema": "absent" if grade in ("none", "mild") and "wet" not in text else "",
        "glaucoma": "present" if "glaucoma" in words else "" if "glaucoma" in text else "absent",
        "other_abnormality": "present" if named else "" if unsure else "absent",
    }
