"""Clinicians' grades as label tables, in a ZIP file with their images."""

from collections.abc import Iterator, Sequence
from io import BytesIO, StringIO
from zipfile import ZipFile

from app.exchange.spreadsheet import write_row
from app.records.labels import LabelledImage
from app.records.store import ImageStore, file_name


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
    blind: Sequence[LabelledImage],
    reviewed: Sequence[LabelledImage],
    diseases: Sequence[str],
) -> Iterator[bytes]:
    """`labels.csv` is for validation and `reviews.csv` for training, so they share no patient."""
    held_out = set(map(_patient, blind))
    reviewed = [image for image in reviewed if _patient(image) not in held_out]
    pipe = _Pipe()
    with ZipFile(pipe, "w") as archive:
        archive.writestr("labels.csv", _table(blind, diseases, blind=True))
        archive.writestr("reviews.csv", _table(reviewed, diseases, blind=False))
        for image in (*blind, *reviewed):
            with store.open(image.sha256) as original, archive.open(_path(image), "w") as member:
                while chunk := original.read(2**20):
                    member.write(chunk)
                    yield pipe.drain()
    yield pipe.drain()


def _table(images: Sequence[LabelledImage], diseases: Sequence[str], *, blind: bool) -> bytes:
    text = StringIO()
    write_row(text, ["image", "patient", "eye", "date", "quality", *diseases, "blind", "grader"])
    for image in images:
        quality = "good" if image.grade.gradable[image.image_id] else "poor"
        cells = [_path(image), image.eye.patient_id, image.eye.eye_id, image.date, quality]
        cells += map(image.grade.findings.get, diseases)
        write_row(text, [*cells, "yes" if blind else "no", image.grader])
    return text.getvalue().encode("utf-8-sig")


def _patient(image: LabelledImage) -> str:
    return image.eye.patient_id or image.eye.resolve()


def _path(image: LabelledImage) -> str:
    return f"images/{file_name(image.image_id, image.media_type)}"
