"""The label tables of the studies in docs/papers.md, from the public sets.

python -m training.studies DATA OUT
"""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

import numpy as np
import typer

from app.exchange.coding import Split
from app.inference.bundle import Bundle
from app.screening.findings import EDEMA, GLAUCOMA, RETINOPATHY
from training.data.cohort import Case
from training.data.public import read_public
from training.data.splits import grouped
from training.evaluation.card.reader import Reader, picture
from training.evaluation.card.unseen_faults import FAULTS

Row: TypeAlias = dict[str, object]
_LABELS = [EDEMA, RETINOPATHY, GLAUCOMA, "melanoma"]


def optos(reader: Reader) -> list[Row]:
    """Melanoma against osteoma: the only labelled eyes with repeat images from the real camera."""
    return _halved(
        [
            {"image": case.image.path, "patient": case.person, "eye": case.image.eye}
            | {"melanoma": int("melanoma" in case.cell("diagnosis"))}
            for case in reader.cases("optos")
            if case.cell("diagnosis")
        ]
    )


def conventional(reader: Reader) -> list[Row]:
    """IDRiD's training split, and HYGD, whose eyes the gate tells apart."""
    rows = list(map(_row, reader.cases("idrid", [Split.TRAIN, Split.VALIDATION])))
    for case in reader.cases("hygd"):
        if side := reader.gate(picture(case)).anatomy.laterality:
            # Where a patient's labels differ, so do the eyes, whatever the gate says.
            rows.append(_row(case) | {"eye": f"{case.person}/{side}/{case.image.labels[GLAUCOMA]}"})
    return _halved(rows)


def with_faults(reader: Reader, cases: list[Case], folder: Path) -> Iterator[Row]:
    """Each image again, with one simulated fault of any strength, from none to the worst."""
    folder.mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    for number, case in enumerate(cases):
        if case.sighting.landmarks or reader.assessment(case).anatomy.disc:
            fault = [*FAULTS.values()][number % len(FAULTS)]
            pixels = fault(picture(case).pixels, reader.landmarks(case), rng.random(), rng)
            pixels.save(folder / f"{number}.jpg", quality=95)
            yield _row(case) | {"image": folder / f"{number}.jpg"}


def _row(case: Case) -> Row:
    labels = {name: label for name, label in case.image.labels.items() if name in _LABELS}
    return {"image": case.image.path, "patient": case.person, **labels}


def _halved(rows: list[Row]) -> list[Row]:
    """Every other patient tests, in order of their labels: a tenth would be too few to score."""
    patients = grouped(rows, lambda row: row["patient"]).values()
    ordered = sorted(patients, key=lambda own: (str([own[0].get(n) for n in _LABELS]), len(own)))
    return [r | {"split": ("train", "test")[n % 2]} for n, own in enumerate(ordered) for r in own]


def main(data: Path, out: Path) -> None:
    reader = Reader(Bundle.open(), read_public(data, out), [Split.TEST], out, threads=1)
    untrained = [*reader.left_out("idrid"), *reader.left_out("hrf")]
    untrained += reader.cases("hygd", [Split.VALIDATION])
    real, faulty = (
        list(map(_row, untrained)),
        with_faults(reader, untrained, out.absolute() / "faults"),
    )
    tables = {"optos": optos(reader), "conventional": conventional(reader), "real": real}
    for name, rows in (tables | {"spoiled": [*real, *faulty]}).items():
        with (out / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
            writer.writeheader()
            writer.writerows(rows)
        print(f"{out / name}.csv: {len(rows)} images")


if __name__ == "__main__":
    typer.run(main)
