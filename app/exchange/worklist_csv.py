"""The worklist as a spreadsheet."""

from collections.abc import Iterable, Iterator, Sequence
from io import StringIO

from app.exchange.spreadsheet import write_row
from app.screening.report import Report

_BOM = "\ufeff"
"""Without it, Excel takes UTF-8 for the local code page."""


def worklist_csv(pages: Iterable[Sequence[Report]], diseases: Sequence[str]) -> Iterator[str]:
    yield _BOM + _lines([_header(diseases)])
    for reports in pages:
        yield _lines(_row(report, diseases) for report in reports)


def _header(diseases: Sequence[str]) -> list[str]:
    return [
        *("eye_id", "patient_id", "laterality", "date", "recommendation", "state", "reasons"),
        *diseases,
        *("reviewer", "reviewed_at", "note", "machine_recommendation"),
        *(f"machine_{name}{part}" for name in diseases for part in ("", "_probability")),
        *("images", "gradable", "model"),
    ]


def _row(report: Report, diseases: Sequence[str]) -> list[object]:
    """The disease columns follow a standing review. A disease with no finding is blank."""
    review, consensus = report.review if report.state.reviewed else None, report.consensus or {}
    labels = review.findings if review else {name: f.label for name, f in consensus.items()}
    cells: list[object] = [report.eye_id, report.patient_id, report.laterality, report.visit.date]
    cells += [report.recommendation, report.state, " ".join(r.message for r in report.reasons)]
    cells += [labels.get(name) for name in diseases]
    if review:
        cells += [review.reviewer, review.reviewed_at.isoformat(timespec="seconds"), review.note]
    else:
        cells += [None] * 3
    cells.append(report.machine_recommendation)
    for finding in map(consensus.get, diseases):
        cells += [finding.label, f"{finding.probability:.6f}"] if finding else [None] * 2
    return [*cells, report.visit.images, report.visit.gradable, report.model]


def _lines(rows: Iterable[Sequence[object]]) -> str:
    text = StringIO()
    for row in rows:
        write_row(text, row)
    return text.getvalue()
