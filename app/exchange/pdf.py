"""A report as one page, for a patient's file."""

from pathlib import Path

from sqlalchemy.orm import Session

from app.exchange import wording
from app.exchange.typesetting import typeset
from app.imaging.renditions import rendition
from app.records.store import ImageStore
from app.records.tables import ImageRow, now
from app.screening.image import ImageReport
from app.screening.refusal import Refusal
from app.screening.report import Report

MAX_PICTURES = 12
_MAX_EARLIER_VISITS = 4
_TEMPLATE = Path(__file__).with_name("report.typ")


def report_pdf(
    session: Session, store: ImageStore, site: str, report: Report, notice: str = ""
) -> bytes:
    """`notice` is printed under the title. A report with no images prints as a withdrawal."""
    shown = _most_telling(report)
    side = 900 if len(shown) <= 2 else 600 if len(shown) <= 8 else 360
    pictures = [
        {
            "jpeg": _thumbnail(store, session.get_one(ImageRow, image.image_id).sha256, side),
            "caption": f"{report.images.index(image) + 1}. {wording.image_verdict(report, image)}",
        }
        for image in shown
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
        "recommendation": wording.RECOMMENDATIONS[report.recommendation],
        "refer": report.recommendation == "refer",
        "status": wording.status(report),
        "reasons": wording.reasons(report),
        "findings": _findings(report),
        # Line breaks alone could push a short note off the page.
        "note": review and " / ".join(" ".join(n.split()) for n in review.note.splitlines() if n),
        "pictures": pictures,
        "images": f"{len(shown)} of {len(report.images)} shown",
        "earlier": "; ".join(
            f"{visit.date}: {wording.RECOMMENDATIONS[visit.recommendation]} "
            f"({wording.STATES[visit.state].lower()})"
            for visit in report.earlier_visits[:_MAX_EARLIER_VISITS]
        ),
        "scope": wording.scope(report),
        "footer": f"Site {site} · models {report.model}, revision {report.revision} · "
        f"made {now():%Y-%m-%d %H:%M} UTC",
    }
    return typeset(_TEMPLATE, content)


def _findings(report: Report) -> list[tuple[str, ...]]:
    review, rows = report.review, list[tuple[str, ...]]()
    for name, title in report.scope.titles.items():
        if review and name in review.findings:
            clinician = (review.findings[name] or "cannot tell").capitalize()
            clinician += "" if report.state.reviewed else " (outdated)"
        else:
            clinician = "Not reviewed"
        if (finding := (report.consensus or {}).get(name)) is None:
            rows.append((title, clinician, "Not assessed", "", ""))
            continue
        limits = wording.thresholds(report.scope.assessed[name].rule)
        agreement = {True: "Agree", False: "Disagree", None: "One image"}
        rows.append(
            (
                *(title, clinician, finding.label.capitalize()),
                f"{wording.percent(finding.probability)} ({limits})",
                agreement[(report.consistency or {}).get(name)],
            )
        )
    return rows


def _most_telling(report: Report) -> list[ImageReport]:
    """In the report's order. If there are too many, those with the strongest findings."""

    def strength(image: ImageReport) -> float:
        return max((f.probability for f in (image.findings or {}).values()), default=-1)

    chosen = sorted(report.images, key=strength, reverse=True)[:MAX_PICTURES]
    return [image for image in report.images if image in chosen]


def _thumbnail(store: ImageStore, sha256: str, side: int) -> list[int]:
    """A JPEG's bytes, in the one form that JSON takes to Typst. Empty if it cannot be decoded."""
    try:
        with store.open(sha256) as file:
            return list(rendition(file.read(), side))
    except Refusal:
        return []
