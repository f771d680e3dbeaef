"""The figures, plotted by month."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from math import ceil, log10
from operator import attrgetter
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response

from app.api.access import Clinician, Serving
from app.api.routes.figures import Asked
from app.records.access.keys import clinics
from app.records.visits.figures import Grouping, Period, read_figures
from app.screening.figures import Figures
from app.web.refusals import PageRoute
from app.web.rendering import render

router = APIRouter(route_class=PageRoute)

_MOST_MONTH_LABELS = 6


@dataclass(frozen=True)
class Measure:
    title: str
    field: str
    unit: str
    base: str
    """The count that it rests on."""
    meaning: str

    def of(self, figures: Figures | None) -> float | None:
        value: float | None = attrgetter(self.field)(figures) if figures else None
        return value * 100 if value and self.unit == "%" else value

    def shown(self, value: float | None) -> str:
        return "–" if value is None else f"{value:,.{1 if self.unit else 0}f}{self.unit}"


MEASURES = [
    Measure(*row)
    for row in (
        ("Visits", "counts.visits", "", "visits", "One eye on one day"),
        ("Ungradable", "ungradable_rate", "%", "images", "Images that the gate turned back"),
        ("Retakes", "retake_rate", "%", "visits", "Visits that ended with a retake asked for"),
        ("Referred", "referral_rate", "%", "visits", "Visits referred, reviewed or not"),
        ("Urgent", "urgent_rate", "%", "visits", "Visits referred urgently, reviewed or not"),
        ("Cleared", "cleared_share", "%", "visits", "Visits cleared with no clinician"),
        (
            *("Time to a final result", "median_hours_to_final", " h", "final"),
            "The median, among visits that have one",
        ),
        (
            *("Agreed with the models", "agreement_with_models", "%", "compared_with_models"),
            "Reviews that found the same diseases. This is not accuracy",
        ),
        (
            *("Agreed with each other", "agreement_between_clinicians", "%", "second_opinions"),
            "Second opinions that found the same diseases",
        ),
    )
]


@dataclass(frozen=True)
class Bar:
    month: date
    value: float | None
    base: int
    labelled: bool


@dataclass(frozen=True)
class Plot:
    measure: Measure
    bars: list[Bar]
    top: float


@router.get("/figures")
def figures(request: Request, breakdown: Asked, caller: Clinician, service: Serving) -> Response:
    filters = {"since": breakdown.since, "until": breakdown.until, "clinic": breakdown.clinic or ""}
    monthly = breakdown
    with service.database.reading() as session:
        names = clinics(session, service.settings, caller.site)
        if breakdown.by is not Grouping.MONTH:
            days = breakdown.since, breakdown.until
            monthly = read_figures(
                session, Period(caller.site, *days, Grouping.MONTH, breakdown.clinic)
            )
    return render(
        request,
        "figures.html",
        breakdown=breakdown,
        plots=[_plot(measure, monthly.groups) for measure in MEASURES if monthly.groups],
        groupings=list(Grouping),
        clinics=sorted({*names, *filter(None, [breakdown.clinic])}),
        query=lambda by: urlencode({**filters, "by": by}),
    )


def _plot(measure: Measure, groups: Sequence[Figures]) -> Plot:
    """A month with no visit keeps its place."""
    by_number = {_month_number(group.group or ""): group for group in groups}
    numbers = range(min(by_number), max(by_number) + 1)
    step, bars = -(-len(numbers) // _MOST_MONTH_LABELS), []
    for number in numbers:
        month, group = date(number // 12, number % 12 + 1, 1), by_number.get(number)
        base = getattr(group.counts, measure.base) if group else 0
        bars.append(Bar(month, measure.of(group), base, (number - numbers[0]) % step == 0))
    return Plot(measure, bars, _round_up(max(bar.value or 0 for bar in bars)))


def _month_number(month: str) -> int:
    return int(month[:4]) * 12 + int(month[5:]) - 1


def _round_up(value: float) -> float:
    """To a number whose half is round too."""
    scale = 10.0 ** (ceil(log10(max(value, 2))) - 1)
    return next(each * scale for each in (2, 4, 6, 8, 10) if each * scale >= value)
