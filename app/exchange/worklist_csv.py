"""The worklist as a spreadsheet."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import tzinfo
from io import StringIO

from app.exchange import wording
from app.exchange.spreadsheet import BOM, write_row
from app.screening.findings import RETINOPATHY
from app.screening.report import Report, standing_grade, standing_labels
from app.screening.review import State


def worklist_csv(
    pages: Iterable[Sequence[Report]], diseases: Sequence[str], zone: tzinfo | None
) -> Iterator[str]:
    yield BOM + _lines([_header(diseases)])
    for reports in pages:
        yield _lines(_row(report, diseases, zone) for report in reports)


def _header(diseases: Sequence[str]) -> list[str]:
    return [
        *("eye_id", "patient_id", "laterality", "date", "recommendation", "state", "reasons"),
        *diseases,
        *("reviewer", "reviewed_at", "note", "machine_recommendation"),
        *(f"machine_{name}{part}" for name in diseases for part in ("", "_probability")),
        *("images", "gradable", "model", "review"),
        *("urgency", f"{RETINOPATHY}_grade", "machine_urgency", f"machine_{RETINOPATHY}_grade"),
        *("fellow_eye", "history"),
    ]


def _row(report: Report, diseases: Sequence[str], zone: tzinfo | None) -> list[object]:
    """A disease with no finding is blank, and so is all that an emptied visit once said."""
    emptied = report.state is State.EMPTY
    review, consensus = None if emptied else report.review, report.consensus or {}
    labels = {} if emptied else standing_labels(report)
    cells: list[object] = [report.eye_id, report.patient_id, report.laterality, report.visit.date]
    cells += [None if emptied else report.recommendation, report.state, _reasons(report)]
    cells += [labels.get(name) for name in diseases]
    if review:
        signed_at = review.reviewed_at.astimezone(zone).isoformat(timespec="seconds")
        cells += [review.reviewer, signed_at, review.note]
    else:
        cells += [None] * 3
    cells.append(report.machine_recommendation if report.images else None)
    for finding in map(consensus.get, diseases):
        cells += [finding.label, f"{finding.probability:.6f}"] if finding else [None] * 2
    standing = review and ("current" if report.state.reviewed else "outdated")
    cells += [report.visit.images, report.visit.gradable, report.model, standing]
    cells += [report.urgency, None if emptied else standing_grade(report, RETINOPATHY)]
    retinopathy = consensus.get(RETINOPATHY)
    cells += [report.machine_urgency, retinopathy and retinopathy.grade, report.fellow_eye]
    return [*cells, "yes" if report.history else "no"]


def _reasons(report: Report) -> str:
    if report.state is State.EMPTY:
        return f"{wording.STATES[State.EMPTY]}."
    reviewed = [reason.message for reason in report.reasons if reason.code == "reviewed"]
    return " ".join([*reviewed, *wording.reasons(report)])


def _lines(rows: Iterable[Sequence[object]]) -> str:
    text = StringIO()
    for row in rows:
        write_row(text, row)
    return text.getvalue()
