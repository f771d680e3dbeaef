"""What one visit adds to a programme's figures, and the rates that follow from the sums."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from itertools import accumulate

from app.screening.findings import Label, Urgency
from app.screening.recommendation import Recommendation
from app.screening.report import Report
from app.screening.review import Review, State


@dataclass(frozen=True)
class Counts:
    images: int = 0
    ungradable: int = 0
    visits: int = 0
    retakes: int = 0
    referrals: int = 0
    urgent: int = 0
    cleared: int = 0
    final: int = 0
    compared_with_models: int = 0
    agreed_with_models: int = 0
    second_opinions: int = 0
    second_opinions_agreed: int = 0


COUNTS = tuple(field.name for field in fields(Counts))


@dataclass(frozen=True)
class Rates:
    """Each is null where there is nothing to divide by."""

    ungradable_rate: float | None
    retake_rate: float | None
    referral_rate: float | None
    urgent_rate: float | None
    cleared_share: float | None
    median_hours_to_final: float | None
    p90_hours_to_final: float | None
    agreement_with_models: float | None
    agreement_between_clinicians: float | None


@dataclass(frozen=True, kw_only=True)
class Figures(Rates):
    group: str | None
    """The month, clinic, station or photographer. Null if none was named, and in the total."""
    counts: Counts


def agree(one: Mapping[str, Label | None], other: Mapping[str, Label | None]) -> bool | None:
    """On absent or not, for every disease that both judged. None if there is no such disease."""
    both = [(label, other[name]) for name, label in one.items() if label and other.get(name)]
    return all((a is Label.ABSENT) == (b is Label.ABSENT) for a, b in both) if both else None


def standing_review(report: Report) -> Review | None:
    """A clinician's own, not a table's."""
    review = report.review
    return review if review and review.current and not review.imported else None


def count_visit(report: Report, reviews: Sequence[Review]) -> Counts:
    """All but the images, which count for whoever took each. `reviews` are newest first."""
    with_models = with_colleague = None
    if review := standing_review(report):
        models = {name: finding.label for name, finding in (report.consensus or {}).items()}
        with_models = agree(review.findings, models)
        others = (r for r in _of_same_images(review, reviews) if r.reviewer != review.reviewer)
        if colleague := next(others, None):
            with_colleague = agree(review.findings, colleague.findings)
    return Counts(
        visits=1,
        retakes=report.recommendation is Recommendation.RETAKE,
        referrals=report.recommendation is Recommendation.REFER,
        urgent=report.urgency is Urgency.URGENT,
        cleared=report.state is State.CLEARED,
        final=report.state.final,
        compared_with_models=with_models is not None,
        agreed_with_models=bool(with_models),
        second_opinions=with_colleague is not None,
        second_opinions_agreed=bool(with_colleague),
    )


def minutes_to_final(
    report: Report, reviews: Sequence[Review], arrivals: Sequence[datetime]
) -> int | None:
    """From the first image. To two significant digits, so that a year has few distinct values."""
    if report.state is State.CLEARED:
        final_at = max(arrivals)
    elif report.state.reviewed and (review := standing_review(report)):
        final_at = min(each.reviewed_at for each in _of_same_images(review, reviews))
    else:
        return None
    minutes = max(0.0, (final_at - min(arrivals)).total_seconds() / 60)
    return round(float(f"{minutes:.2g}"))


def figures_of(group: str | None, counts: Counts, waits: Mapping[int, int]) -> Figures:
    """`waits` gives the number of visits by their minutes to a final result."""
    return Figures(
        group=group,
        counts=counts,
        ungradable_rate=_share(counts.ungradable, counts.images),
        retake_rate=_share(counts.retakes, counts.visits),
        referral_rate=_share(counts.referrals, counts.visits),
        urgent_rate=_share(counts.urgent, counts.visits),
        cleared_share=_share(counts.cleared, counts.visits),
        median_hours_to_final=_hours_within(waits, 0.5),
        p90_hours_to_final=_hours_within(waits, 0.9),
        agreement_with_models=_share(counts.agreed_with_models, counts.compared_with_models),
        agreement_between_clinicians=_share(counts.second_opinions_agreed, counts.second_opinions),
    )


def _of_same_images(review: Review, reviews: Sequence[Review]) -> list[Review]:
    return [r for r in reviews if not r.imported and r.gradable.keys() == review.gradable.keys()]


def _share(part: int, whole: int) -> float | None:
    return round(part / whole, 6) if whole else None


def _hours_within(waits: Mapping[int, int], share: float) -> float | None:
    """The least wait that this share of the visits did not exceed."""
    if not (minutes := sorted(waits)):
        return None
    reached = list(accumulate(waits[each] for each in minutes))
    return round(minutes[bisect_left(reached, share * reached[-1])] / 60, 2)
