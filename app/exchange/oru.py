"""A patient's result as an HL7 v2.5.1 ORU^R01 message."""

import re
from collections.abc import Iterator
from typing import TypeAlias

import hl7

from app.exchange import codes, wording
from app.exchange.codes import Envelope
from app.screening.dispatch import Completeness, Dispatch
from app.screening.findings import Label, Urgency
from app.screening.patient import eye_name, side_of
from app.screening.recommendation import Recommendation
from app.screening.report import Report, standing_grade, standing_labels
from app.settings import Hl7Listener

Value: TypeAlias = str | tuple[str, ...]
"""Text, or a field's components."""
Observation: TypeAlias = tuple[Value, Value, str]
"""What was looked at, what was found, and its abnormal flag."""

_OWN = "99RETINA"
_ENCODING = "^~\\&"
_escape = hl7.parse(f"MSH|{_ENCODING}|").escape
_OUTCOME = ("recommendation", "Screening outcome", _OWN)


def result_message(dispatch: Dispatch, envelope: Envelope, to: Hl7Listener) -> str:
    patient, first = dispatch.patient, envelope.number == 1
    made_at, day = f"{envelope.made_at:%Y%m%d%H%M%S%z}", f"{dispatch.date:%Y%m%d}"
    authority = patient.issuer or to.assigning_authority or envelope.site
    withdrawn = dispatch.completeness is Completeness.WITHDRAWN
    status = "C" if not first else "F" if dispatch.completeness is Completeness.FINAL else "P"
    header: dict[int, Value] = {
        3: "RETINA-SCREEN",
        4: to.sending_facility or envelope.site,
        5: to.receiving_application,
        6: to.receiving_facility,
        7: made_at,
        9: ("ORU", "R01", "ORU_R01"),
        10: codes.short_hash(envelope.result_id, envelope.number, envelope.made_at),
        11: "P",
        12: "2.5.1",
        18: "UNICODE UTF-8",
    }
    person: dict[int, Value] = {
        1: "1",
        3: (patient.id, "", "", authority, "MR"),
        5: _name(dispatch.name),
        7: f"{patient.birth_date:%Y%m%d}" if patient.birth_date else "",
    }
    request: dict[int, Value] = {
        1: "1",
        3: envelope.result_id,
        4: ("retinal-screening", "Retinal screening", _OWN),
        7: day,
        18: next(iter(envelope.accessions), ""),
        22: made_at,
        25: status,
    }
    segments = [
        f"MSH|{_ENCODING}|{_fields(header, 3)}",
        f"PID|{_fields(person)}",
        f"OBR|{_fields(request)}",
    ]
    lines = filter(
        str.strip, wording.dispatch(dispatch, envelope.number, envelope.zone).splitlines()
    )
    segments += [f"NTE|{_fields({1: str(n), 3: line})}" for n, line in enumerate(lines, 1)]
    each = "W" if withdrawn else "F" if first else "C"
    for n, (what, value, flag) in enumerate(_observations(dispatch), 1):
        found = {1: str(n), 2: "CWE", 3: what, 5: value, 8: flag, 11: each, 14: day}
        segments.append(f"OBX|{_fields(found)}")
    return "\r".join(segments) + "\r"


def _observations(dispatch: Dispatch) -> Iterator[Observation]:
    if dispatch.recommendation is None:
        yield _OUTCOME, ("withdrawn", "Withdrawn", _OWN), ""
        return
    yield _OUTCOME, *_outcome(dispatch.recommendation, dispatch.urgency)
    if urgency := dispatch.urgency:
        yield ("urgency", "Urgency", _OWN), (urgency, urgency.capitalize(), _OWN), ""
    for number, report in enumerate(dispatch.reports, 1):
        eye = side_of(report) or f"eye{number}"
        for name, title, value, flag in _of_eye(report):
            yield (f"{eye}.{name}", f"{eye_name(report)}: {title}", _OWN), value, flag


def _of_eye(report: Report) -> Iterator[tuple[str, str, Value, str]]:
    yield "recommendation", "Outcome", *_outcome(report.recommendation, report.urgency)
    labels = standing_labels(report)
    for name, title in report.titles.items():
        if (label := labels.get(name)) is None:
            yield name, title, ("unknown", "Not assessed, or cannot tell", _OWN), ""
            continue
        snomed = codes.DISEASES.get(name) if label is Label.PRESENT else None
        flag = "N" if label is Label.ABSENT else "A"
        yield name, title, _coded(label, snomed), flag
        if grade := standing_grade(report, name):
            exact = codes.exact_grade(report.review, name) if report.review else None
            yield f"{name}.grade", f"{title}, grade", _coded(grade, codes.GRADES.get(exact)), flag


def _outcome(recommendation: Recommendation, urgency: Urgency | None) -> tuple[Value, str]:
    usual = "N" if recommendation is Recommendation.NO_REFERRAL else "A"
    value = recommendation, wording.verdict(recommendation, urgency), _OWN
    return value, "AA" if urgency is Urgency.URGENT else usual


def _coded(words: str, snomed: str | None) -> Value:
    own = words.replace(" ", "-"), words.capitalize(), _OWN
    return (*own, snomed, "", "SCT") if snomed else own


def _name(shown: str | None) -> Value:
    """The field is required. Where there is no one name, it has only the type `unspecified`."""
    if shown is None or " or " in shown:
        return (*[""] * 6, "U")
    return tuple(shown.split(" / ")[0].split(", ", 1))


def _fields(values: dict[int, Value], first: int = 1) -> str:
    fields = (values.get(number, "") for number in range(first, max(values) + 1))
    parts = ((field,) if isinstance(field, str) else field for field in fields)
    return "|".join("^".join(map(_text, components)) for components in parts).rstrip("|")


def _text(text: str) -> str:
    """Only delimiters go to the library, which writes other scripts as hex that is not UTF-8."""
    spaced = re.sub(r"[\x00-\x1f\x7f]", " ", text)
    escaped = re.sub(r"[|^~\\&]", lambda delimiter: str(_escape(delimiter[0])), spaced)
    # Two quotation marks alone tell the receiver to delete the field.
    return "\\X2222\\" if escaped == '""' else escaped
