"""Clinicians' grades as label tables, in a ZIP file with their images."""

from collections.abc import Iterator, Sequence
from io import BytesIO, StringIO
from zipfile import ZipFile

from app.exchange.coding import GRADES
from app.exchange.spreadsheet import write_row
from app.records.grades.labels import LabelledImage
from app.records.images.store import ImageStore, file_name
from app.screening.findings import RETINOPATHY
from app.screening.grade import Grade
from app.screening.refusal import Refusal


class _Pipe(BytesIO):
    """Holds only what was written since it was last drained."""

    def tell(self) -> int:
        # This is how ZipFile learns that it cannot go back to fill in a header.
        raise OSError

    def drain(self) -> bytes:
        written = self.getvalue()
        self.seek(0)
        self.truncate()
        return written


def label_archive(
    store: ImageStore,
    site: str,
    blind: Sequence[LabelledImage],
    reviewed: Sequence[LabelledImage],
    skipped: Sequence[LabelledImage],
    diseases: Sequence[str],
) -> Iterator[bytes]:
    """`labels.csv` is for validation and `reviews.csv` for training, so they share no patient.

    The rows of images whose originals are missing or damaged go to `lost.csv`.
    `skipped.csv` has the visits that graders put off, so that a validation can own up to them.
    """
    held_out = set(map(_patient, blind))
    reviewed = [image for image in reviewed if _patient(image) not in held_out]
    tables = {"labels.csv": blind, "reviews.csv": reviewed}
    tables |= {"skipped.csv": skipped} if skipped else {}
    pipe, lost, written = _Pipe(), [], set()
    with ZipFile(pipe, "w") as archive:
        for name, images in tables.items():
            kept = []
            for image in images:
                row = _row(image, site, diseases, blind=images is not reviewed)
                if image.image_id not in written:
                    try:
                        archive.writestr(_path(image), store.read(image.sha256))
                    except Refusal:
                        lost.append(row)
                        continue
                    written.add(image.image_id)
                    yield pipe.drain()
                kept.append(row)
            archive.writestr(name, _table(kept, diseases))
        if lost:
            archive.writestr("lost.csv", _table(lost, diseases))
    yield pipe.drain()


def _table(rows: Sequence[Sequence[object]], diseases: Sequence[str]) -> bytes:
    text = StringIO()
    header = ["image", "patient", "eye", "date", "quality", *diseases, "blind", "grader"]
    for row in ([*header, "site", "laterality", f"{RETINOPATHY}_grade", "urgency"], *rows):
        write_row(text, row)
    return text.getvalue().encode("utf-8-sig")


def _row(image: LabelledImage, site: str, diseases: Sequence[str], *, blind: bool) -> list[object]:
    quality = {True: "good", False: "poor", None: None}[image.grade.gradable.get(image.image_id)]
    return [
        *(
            _path(image),
            image.eye.patient and image.eye.patient.id,
            image.eye.eye_id,
            image.date,
            quality,
        ),
        *map(image.grade.findings.get, diseases),
        *("yes" if blind else "no", image.grader, site, image.eye.laterality),
        *(_grade(image.grade), image.grade.urgency),
    ]


def _patient(image: LabelledImage) -> str:
    """By the id alone, so that two people who share one are held out together."""
    return image.eye.patient.id if image.eye.patient else image.eye.resolve()


def _grade(grade: Grade) -> str | None:
    """In a word that a label table reads back as the same range."""
    least = grade.grades.get(RETINOPATHY)
    ends = least, grade.at_most.get(RETINOPATHY, least)
    return next(word for word, meant in GRADES.items() if meant == ends) if least else None


def _path(image: LabelledImage) -> str:
    return f"images/{file_name(image.image_id, image.media_type)}"
