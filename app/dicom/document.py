"""A report's PDF as an Encapsulated PDF instance (PS3.3, A.45.1) in the source's study."""

from collections.abc import Sequence
from datetime import datetime
from importlib.metadata import version
from io import BytesIO

from pydicom import Dataset, FileMetaDataset, dcmread, uid

from app.records.results.outbox import OutboxRow
from app.screening.header import STUDY_KEYWORDS, Header
from app.screening.report import Report

_MANUFACTURER = "Retina Screen"
_FIRST_SERIES_NUMBER = 900
"""After any camera's own series."""


def is_ours(header: Header) -> bool:
    kind = header["SOPClassUID"], header["Manufacturer"]
    return kind == (uid.EncapsulatedPDFStorage, _MANUFACTURER)


def notice(report: Report, number: int) -> str:
    """What the page says of the documents before it."""
    if number == 1:
        return "Document 1 on this eye and visit. One with a higher number replaces it."
    verb = "replaces" if report.images else "withdraws"
    earlier = "document 1" if number == 2 else f"documents 1 to {number - 1}"
    return f"Document {number} on this eye and visit. It {verb} {earlier}."


def encapsulate(
    pdf: bytes, report: Report, last: OutboxRow, sources: Sequence[Header], made_at: datetime
) -> Dataset:
    """The document after `last`. Each has its own series, so a PACS lists it with its number."""
    number, document = last.number + 1, Dataset()
    document.file_meta = FileMetaDataset()
    document.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    _join_study(document, last)
    document.SOPClassUID = uid.EncapsulatedPDFStorage
    document.SOPInstanceUID = uid.generate_uid(None)
    document.SeriesInstanceUID = uid.generate_uid(None)
    document.SeriesNumber, document.InstanceNumber = _FIRST_SERIES_NUMBER + number, number
    document.SeriesDescription = document.DocumentTitle = _title(report, number)
    document.Modality, document.ConversionType = "DOC", "WSD"
    document.Manufacturer, document.SoftwareVersions = _MANUFACTURER, version("retina-screen")
    document.ContentDate, document.ContentTime = f"{made_at:%Y%m%d}", f"{made_at:%H%M%S}"
    document.AcquisitionDateTime = f"{report.visit.date:%Y%m%d}"
    document.BurnedInAnnotation, document.ConceptNameCodeSequence = "YES", []
    if report.laterality:
        document.ImageLaterality = report.laterality[0].upper()
    if sources:
        document.SourceInstanceSequence = [
            _reference(source["SOPClassUID"], source["SOPInstanceUID"]) for source in sources
        ]
    if last.instance_uid:
        document.PredecessorDocumentsSequence = [_predecessor(last)]
    document.MIMETypeOfEncapsulatedDocument = "application/pdf"
    document.EncapsulatedDocument = pdf + bytes(len(pdf) % 2)
    document.EncapsulatedDocumentLength = len(pdf)
    return document


def reopen(unsent: bytes, last: OutboxRow) -> Dataset:
    """A document as it was first sent. pydicom would decode and encode its text on the way."""
    document = dcmread(BytesIO(unsent))
    _join_study(document, last)
    return document


def _join_study(document: Dataset, row: OutboxRow) -> None:
    """A PACS may match a patient by the bytes, whatever character set they claim to be in."""
    source = row.header
    assert source is not None
    written = {keyword: source.written(keyword) for keyword in STUDY_KEYWORDS}
    # A header that was stored without its bytes has only its text.
    exact = None not in written.values()
    if character_set := source["SpecificCharacterSet"] if exact else "ISO_IR 192":
        document.SpecificCharacterSet = character_set
    for keyword, value in written.items():
        text = source[keyword]
        setattr(
            document, keyword, value if exact and value != text.encode("ascii", "ignore") else text
        )


def _title(report: Report, number: int) -> str:
    """At most 64 characters, with no finding in it: a title cannot be taken back."""
    eye = f"{report.laterality} eye" if report.laterality else "eye"
    ending = "" if number == 1 else ", replaces earlier" if report.images else ", WITHDRAWN"
    return f"Retina Screen {eye} {report.visit.date} #{number}{ending}"


def _reference(sop_class: str, instance: str | None) -> Dataset:
    item = Dataset()
    item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = sop_class, instance
    return item


def _predecessor(last: OutboxRow) -> Dataset:
    study, series = Dataset(), Dataset()
    series.SeriesInstanceUID = last.series_uid
    series.ReferencedSOPSequence = [_reference(uid.EncapsulatedPDFStorage, last.instance_uid)]
    study.StudyInstanceUID, study.ReferencedSeriesSequence = last.study_uid, [series]
    return study
