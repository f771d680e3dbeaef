"""A report as one page, for a patient's file."""

from datetime import tzinfo

from sqlalchemy.orm import Session

from app.exchange import wording
from app.exchange.typesetting import embedded, typeset
from app.records.images.gallery import Gallery
from app.records.tables import now
from app.records.visits.reports import site_image
from app.screening.image import ImageReport
from app.screening.patient import identity_of
from app.screening.report import Report
from app.screening.review import FellowEye, State

MAX_PICTURES = 12
_MAX_EARLIER_VISITS = 4


def report_pdf(
    session: Session,
    gallery: Gallery,
    site: str,
    zone: tzinfo | None,
    report: Report,
    notice: str = "",
) -> bytes:
    """`notice` is printed under the title. A report with no images prints as a withdrawal."""
    shown = most_telling(report, MAX_PICTURES)
    # About 300 dots an inch, in the frames of report.typ.
    side = 900 if len(shown) <= 2 else 640 if len(shown) == 3 else 480 if len(shown) <= 8 else 360
    rows = [(site_image(session, site, image.image_id or ""), image) for image in shown]
    rows.sort(key=lambda pair: pair[0].number)
    thumbnails = gallery.thumbnails([row.sha256 for row, _ in rows], side)
    pictures = [
        {"svg": embedded(jpeg), "caption": f"{row.number}. {wording.image_verdict(report, image)}"}
        for (row, image), jpeg in zip(rows, thumbnails, strict=True)
    ]
    review, eye = report.review, identity_of(report)
    content = {
        "eye": report.eye_id,
        "notice": notice,
        "facts": [
            ("Patient", eye.patient.id if eye.patient else "Not given"),
            ("Eye id", report.eye_id),
            ("Side", wording.eye_side(eye.side)),
            ("Visit", str(report.visit.date)),
        ],
        "withdrawn": not report.images,
        "standing": report.state is not State.EMPTY
        and bool(report.review or wording.reasons(report)),
        "recommendation": wording.outcome(report),
        "refer": report.recommendation == "refer" or report.fellow_eye is FellowEye.REFERRED,
        "status": wording.status(report, zone),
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
        f"made {wording.time(now(), zone)}",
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
