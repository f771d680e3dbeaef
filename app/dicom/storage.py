"""Storing instances, for STOW-RS and C-STORE alike."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydicom import Dataset

from app.dicom.document import is_ours
from app.imaging.decode import HEAD_BYTES, is_dicom
from app.imaging.dicom_file import read_header
from app.pipeline.service import Service
from app.pipeline.submission import Place, Submission, Upload, printable
from app.screening.header import Header
from app.screening.identity import Identity
from app.screening.image import Reason

log = logging.getLogger("retina.dicom")

OUT_OF_RESOURCES, DOES_NOT_MATCH, CANNOT_UNDERSTAND = 0xA700, 0xA900, 0xC000
_STATUSES = {
    **dict.fromkeys(("not_a_retina", "several_pages", "other_study"), DOES_NOT_MATCH),
    **dict.fromkeys(("rescreen_failed", "internal_error"), OUT_OF_RESOURCES),
    "unsupported_encoding": 0xC122,
}
"""By a refusal's code (PS3.4 table B.2-1, PS3.18 table I.2-2)."""


@dataclass(frozen=True)
class Receipt:
    header: Header
    error: Reason | None
    """None if the instance is on record: screened, ungradable, or a repeat."""

    @property
    def status(self) -> int:
        return _STATUSES.get(self.error.code, CANNOT_UNDERSTAND) if self.error else 0


def store_instances(
    service: Service,
    site: str,
    sender: str,
    uploads: Sequence[Upload],
    place: Place,
    clinic: str | None,
    study: str = "",
) -> list[Receipt]:
    """If a `study` is named, no instance of another is stored."""
    outcomes = [_first_look(upload, study) for upload in uploads]
    passed = {
        n: Upload(printable(f"{outcome.header['SOPInstanceUID']}.dcm"), uploads[n].open)
        for n, outcome in enumerate(outcomes)
        # A PACS that forwards a study again includes our reports, and needs them acknowledged.
        if outcome.error is None and not is_ours(outcome.header)
    }
    receipt = service.screen(
        Submission(site, sender, Identity(), list(passed.values()), place=place, clinic=clinic)
    )
    for n, image in zip(passed, receipt.images, strict=True):
        outcomes[n] = Receipt(outcomes[n].header, None if image.image_id else image.error)
    for outcome in outcomes:
        if outcome.error:
            log.warning("An instance from %s was refused: %s", sender, outcome.error.code)
    return outcomes


def stow_answer(outcomes: Sequence[Receipt]) -> dict[str, Any]:
    """The Store Instances Response Module, in DICOM JSON."""
    answer = Dataset()
    answer.RetrieveURL, answer.ReferencedSOPSequence = None, []
    for outcome in outcomes:
        item, name = Dataset(), "ReferencedSOPSequence"
        if instance_uid := outcome.header["SOPInstanceUID"]:
            item.ReferencedSOPClassUID = outcome.header["SOPClassUID"]
            item.ReferencedSOPInstanceUID = instance_uid
        if outcome.error:
            name = "FailedSOPSequence" if instance_uid else "OtherFailuresSequence"
            item.FailureReason = outcome.status
            item.TextValue = f"{outcome.error.code}: {outcome.error.message}"
        else:
            # Required, and empty where there is nothing to retrieve from.
            item.RetrieveURL = None
        answer.setdefault(name, []).value.append(item)
    return answer.to_json_dict()


def _first_look(upload: Upload, study: str) -> Receipt:
    with upload.open() as file:
        file.seek(0)
        if not is_dicom(file.read(HEAD_BYTES)):
            return Receipt(Header({}), Reason("not_an_image", "The part is not a DICOM file."))
        header = read_header(file)
    if study and header["StudyInstanceUID"] != study:
        return Receipt(header, Reason("other_study", "The instance is not of the URL's study."))
    return Receipt(header, None)
