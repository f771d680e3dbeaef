"""The label tables of the studies in docs/papers.md, from the public sets.

python -m training.studies DATA OUT
"""

import csv
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

import numpy as np
import typer

from app.inference.bundle import Bundle
from app.inference.networks import Networks
from training.card.reader import Reader, picture
from training.card.spoiling import FAULTS
from training.data.public import EDEMA, GLAUCOMA, RETINOPATHY, PublicImage, read_public_sets
from training.data.splits import grouped

Row: TypeAlias = dict[str, object]
_COLUMNS = ["image", "patient", "eye", "split", EDEMA, RETINOPATHY, GLAUCOMA, "melanoma"]


def optos(data: Path) -> list[Row]:
    """Melanoma against osteoma: the only labelled eyes with repeat images from the real camera."""
    rows = csv.DictReader((data / "optos" / "labels.csv").read_text().splitlines())
    return _halved(
        [
            {
                "image": data / "optos" / row["image"],
                "patient": row["split_group"],
                "eye": row["eye"],
                "melanoma": int("melanoma" in row["diagnosis"]),
            }
            for row in rows
            if row["source"] == "tumor"
        ]
    )


def conventional(images: list[PublicImage]) -> list[Row]:
    """IDRiD's training split, and HYGD, whose eyes are told apart by model-labelled landmarks."""
    rows, hygd = [], [image for image in images if image.source == "hygd"]
    # HYGD has some files twice, under two patients, who may be one person.
    copies = grouped(hygd, lambda image: zlib.crc32(image.path.read_bytes())).values()
    twice = {i.patient for same in copies for i in same if i.patient != same[0].patient}
    for image in images:
        if image.source == "idrid" and image.split != "test":
            rows.append(_row(image))
        elif image.source == "hygd" and image.marks and image.patient not in twice:
            disc_x, _, fovea_x, _ = image.marks
            # Where a patient's labels differ, so do the eyes, whatever the landmarks say.
            eye = f"{image.patient}/{disc_x < fovea_x}/{image.grades[GLAUCOMA]}"
            rows.append(_row(image) | {"eye": eye})
    return _halved(rows)


def spoiled(images: list[PublicImage], folder: Path) -> Iterator[Row]:
    """Each image again, with one simulated fault of any strength, from none to the worst."""
    folder.mkdir(exist_ok=True)
    reader, rng = Reader(Networks(Bundle.open(), 1), images, "test"), np.random.default_rng(0)
    for number, image in enumerate(images):
        if image.marks or reader.assessment(image).anatomy.disc:
            seen, fault = picture(image), [*FAULTS.values()][number % len(FAULTS)]
            pixels = fault(seen.pixels, reader.landmarks(image, seen), rng.random(), rng)
            pixels.save(folder / f"{number}.jpg", quality=95)
            yield _row(image) | {"image": folder / f"{number}.jpg"}


def _row(image: PublicImage) -> Row:
    labels = {name: int(grade > 0) for name, grade in image.grades.items()}
    return {"image": image.path, "patient": image.patient, **labels}


def _halved(rows: list[Row]) -> list[Row]:
    """Every other patient tests, in order of their labels: a tenth would be too few to score."""

    def order(own: list[Row]) -> tuple[str, int]:
        return str([own[0].get(name) for name in _COLUMNS[4:]]), len(own)

    patients = sorted(grouped(rows, lambda row: row["patient"]).values(), key=order)
    return [r | {"split": ("train", "test")[n % 2]} for n, own in enumerate(patients) for r in own]


def _write(path: Path, rows: list[Row]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, [name for name in _COLUMNS if any(name in r for r in rows)])
        writer.writeheader()
        writer.writerows(rows)
    print(f"{path}: {len(rows)} images")


def main(data: Path, out: Path) -> None:
    data, out = data.absolute(), out.absolute()
    out.mkdir(parents=True, exist_ok=True)
    images = read_public_sets(data)
    _write(out / "optos.csv", optos(data))
    _write(out / "conventional.csv", conventional(images))
    untrained = [i for i in images if i.grades and i.split == "test"]
    untrained += [i for i in images if (i.source, i.split) == ("hygd", "validation")]
    _write(out / "real.csv", as_they_are := list(map(_row, untrained)))
    _write(out / "spoiled.csv", [*as_they_are, *spoiled(untrained, out / "spoiled")])


if __name__ == "__main__":
    typer.run(main)
