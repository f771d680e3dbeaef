"""A report as one page, for a patient's file."""

from sqlalchemy.orm import Session

from app.exchange import wording
from app.exchange.typesetting import typeset
from app.imaging.renditions import rendition
from app.records.images.store import ImageStore
from app.records.tables import now
from app.records.visits.reports import site_image
from app.screening.image import ImageReport
from app.screening.refusal import Refusal
from app.screening.report import Report
from app.screening.review import FellowEye, State

MAX_PICTURES = 12
_MAX_EARLIER_VISITS = 4


def report_pdf(
    session: Session, store: ImageStore, site: str, report: Report, notice: str = ""
) -> bytes:
    """`notice` is printed under the title. A report with no images prints as a withdrawal."""
    shown = most_telling(report, MAX_PICTURES)
    side = 900 if len(shown) <= 2 else 600 if len(shown) <= 8 else 360
    rows = [(site_image(session, site, image.image_id or ""), image) for image in shown]
    pictures = [
        {
            "jpeg": thumbnail(store, row.sha256, side),
            "caption": f"{row.number}. {wording.image_verdict(report, image)}",
        }
        for row, image in sorted(rows, key=lambda pair: pair[0].number)
    ]
    review = report.review
    content = {
        "eye": report.eye_id,
        "notice": notice,
        "facts": [
            ("Patient", report.patient_id or "Not given"),
            ("Eye id", report.eye_id),
            ("Side", wording.eye_side(report)),
            ("Visit", str(report.visit.date)),
        ],
        "withdrawn": not report.images,
        "standing": report.state is not State.EMPTY
        and bool(report.review or wording.reasons(report)),
        "recommendation": wording.outcome(report),
        "refer": report.recommendation == "refer" or report.fellow_eye is FellowEye.REFERRED,
        "status": wording.status(report),
        "reasons": wording.reasons(report),
        "findings": _findings(report),
        "note": review and one_line(review.note),
        "pictures": pictures,
        "images": f"{len(shown)} of {len(report.images)} shown",
        "earlier": "; ".join(
            f"{visit.date}: {wording.verdict(visit.recommendation, visit.urgency)} "
            f"({wording.STATES[visit.state].lower()})"
            for visit in report.earlier_visits[:_MAX_EARLIER_VISITS]
        ),
        "scope": wording.scope(report),
        "footer": f"Site {site} · models {report.model}, revision {report.revision} · "
        f"made {now():%Y-%m-%d %H:%M} UTC",
    }
    return typeset("report.typ", content)


def one_line(note: str) -> str:
    """Line breaks alone could push a short note off the page."""
    return " / ".join(" ".join(line.split()) for line in note.splitlines() if line)


def _findings(report: Report) -> list[tuple[str, ...]]:
    review, rows = report.review, list[tuple[str, ...]]()
    for name, title in report.titles.items():
        if review and name in review.findings:
            clinician = review.says(name).capitalize()
            clinician += "" if report.state.reviewed else " (outdated)"
        else:
            clinician = "Not stated" if report.state.reviewed else "Not reviewed"
        if (finding := (report.consensus or {}).get(name)) is None:
            rows.append((title, clinician, "Not assessed", "", ""))
            continue
        limits = wording.thresholds(report.scope.assessed[name].rule)
        agreement = {True: "Agree", False: "Disagree", None: "One image"}
        rows.append(
            (
                *(title, clinician, finding.says.capitalize()),
                f"{wording.percent(finding.probability)} ({limits})",
                agreement[(report.consistency or {}).get(name)],
            )
        )
    return rows


def most_telling(report: Report, count: int) -> list[ImageReport]:
    """In the report's order. If there are too many, those with the strongest findings."""

    def strength(image: ImageReport) -> float:
        return max((f.probability for f in (image.findings or {}).values()), default=-1)

    chosen = sorted(report.images, key=strength, reverse=True)[:count]
    return [image for image in report.images if image in chosen]


def thumbnail(store: ImageStore, sha256: str, side: int) -> list[int]:
    """A JPEG's bytes, in the one form that JSON takes to Typst. Empty if it is lost or damaged."""
    try:
        return list(rendition(store.read(sha256), side))
    except Refusal:
        return []
