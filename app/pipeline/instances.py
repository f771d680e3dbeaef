"""Rule 4: one DICOM instance is one picture, in any transfer syntax."""

from dataclasses import replace
from io import BytesIO

from app.imaging.decode import read
from app.imaging.likeness import look_alike
from app.imaging.picture import Picture
from app.pipeline.submission import Upload
from app.records.database import Database
from app.records.images.filing import Entry
from app.records.images.pictures import with_same_uid, with_unknown_uid
from app.records.images.store import ImageStore
from app.records.tables import ImageRow
from app.records.visits.eyes import identify
from app.screening.refusal import Refusal


def as_on_record(database: Database, store: ImageStore, entry: Entry, upload: Upload) -> Entry:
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
        stored = store.intact(image.sha256)
        if _is_same(stored, upload) if stored else image in own:
            return replace(entry, image_id=image.id)
    return entry


def _has_same_uid(store: ImageStore, image: ImageRow, entry: Entry) -> bool:
    from app.imaging.dicom_file import read_header

    uid = read_header(BytesIO(store.intact(image.sha256) or b""))["SOPInstanceUID"]
    return entry.facts.header is not None and uid == entry.facts.header["SOPInstanceUID"]


def _is_same(stored: bytes, upload: Upload) -> bool:
    with upload.open() as file:
        file.seek(0)
        sent = _picture(file.read())
    kept = _picture(stored)
    return sent is not None and kept is not None and look_alike(sent, kept)


def _picture(content: bytes) -> Picture | None:
    try:
        return read(content)[0]
    except Refusal:
        return None
