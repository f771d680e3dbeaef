"""Rule 4: one DICOM instance is one picture, in any transfer syntax."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from app.imaging.likeness import look_alike
from app.pipeline.examiner import Examiner
from app.pipeline.submission import Upload
from app.records.database import Database
from app.records.images.filing import Entry
from app.records.images.pictures import with_same_uid, with_unknown_uid
from app.records.images.store import ImageStore
from app.records.tables import ImageRow
from app.records.visits.eyes import identify
from app.screening.refusal import Refusal


def as_on_record(
    examiner: Examiner, database: Database, store: ImageStore, entry: Entry, upload: Upload
) -> Entry:
    """The entry, under the id of the picture that its instance is already known as.

    The UID alone is not trusted: were it reused, a new picture would be dropped as a repeat.
    """
    if not entry.instance:
        return entry
    with database.reading() as session:
        if session.get(ImageRow, entry.image_id):
            return entry
        eye, _ = identify(session, entry.site, entry.identity)
        namesakes, unknown = with_same_uid(session, entry), with_unknown_uid(session, entry, eye)
        own = [image for image in namesakes if image.visit.eye is eye]
    for image in (*namesakes, *(i for i in unknown if _has_same_uid(store, i, entry))):
        stored = Upload(image.id, partial(store.open, image.sha256))
        if _is_same(examiner, upload, stored) if store.is_intact(image.sha256) else image in own:
            return replace(entry, image_id=image.id)
    return entry


def _has_same_uid(store: ImageStore, image: ImageRow, entry: Entry) -> bool:
    from app.imaging.dicom_file import read_header

    with suppress(Refusal), store.open_intact(image.sha256) as file:
        uid = read_header(file)["SOPInstanceUID"]
        return entry.facts.header is not None and uid == entry.facts.header["SOPInstanceUID"]
    return False


def _is_same(examiner: Examiner, one: Upload, other: Upload) -> bool:
    try:
        return look_alike(examiner.decode(one)[0], examiner.decode(other)[0])
    except Refusal:
        return False
