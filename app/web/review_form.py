"""What a review's form starts from, and what its draft remembers of the record."""

from collections.abc import Sequence
from dataclasses import replace
from zoneinfo import ZoneInfo

from app.exchange import wording
from app.records.visits.charts import Chart
from app.screening.assessment import OBSCURED_MAP
from app.screening.findings import Label
from app.screening.recommendation import Recommendation
from app.screening.review import CLINICIANS_REASONS


def as_shown(chart: Chart) -> Chart:
    """With its images by number."""
    report = chart.report
    images = sorted(report.images, key=lambda image: chart.images[image.image_id or ""].number)
    return replace(chart, report=replace(report, images=tuple(images)))


def proposed(chart: Chart, disease: str) -> str | None:
    """A standing review's label, or else the most serious that anyone has given."""
    report, review = chart.report, chart.report.review
    unanswered = "unknown" if disease in report.titles else None
    if review and report.state.reviewed:
        return review.findings.get(disease) or unanswered
    consensus = (report.consensus or {}).get(disease)
    labels = [
        consensus.label if consensus else None,
        chart.flagged.get(disease),
        # An outdated review's "absent" says nothing of the new images.
        review.positives.get(disease) if review else None,
        # One image is enough to show another abnormality, whatever their mean.
        Label.SUSPICIOUS if any(reason.code == disease for reason in report.reasons) else None,
    ]
    return max(filter(None, labels), key=list(Label).index, default=unanswered)


def only_mild(chart: Chart) -> bool:
    """Whether the models call the retinopathy mild, and no image or clinician says it is worse."""
    report = chart.report
    codes = {reason.code for reason in report.reasons}
    worse = report.review or chart.flagged or report.recommendation is Recommendation.REFER
    return "mild_retinopathy" in codes and not worse


def record_of(chart: Chart, zone: ZoneInfo | None) -> dict[str, object]:
    report, review = chart.report, chart.report.review
    images = {id: image.number for id, image in chart.images.items() if not image.withdrawn}
    raised = [reason.message for reason in report.reasons if reason.code in CLINICIANS_REASONS]
    said = review and (
        f"{wording.signature(review.reviewer, review.reviewed_at, zone)}, "
        f"saved review {review.number}: {wording.verdict(review.recommendation, review.urgency)}."
    )
    return {"evidence": {"images": images, "raised": raised}, "review": said}


def heatmaps(charts: Sequence[Chart]) -> list[tuple[str, str]]:
    """The name and title of each map that an image has, for a disease that was assessed."""
    found: dict[str, str] = {}
    for chart in charts:
        scope = chart.report.scope
        drawn = {name for i in chart.images.values() if not i.withdrawn for name in i.maps}
        titles = scope.titles | {OBSCURED_MAP: "Obscured"}
        found |= {n: t for n, t in titles.items() if n in drawn and n not in scope.not_assessed}
    return list(found.items())
