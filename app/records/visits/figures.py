"""A programme's figures, summed from what each visit counts for."""

import datetime as dt
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import ColumnElement, and_, func, select
from sqlalchemy.orm import Session

from app.records.clinical_tables import BlindGradeRow, ReviewRow
from app.records.visits.counts import counts
from app.screening.figures import COUNTS, Counts, Figures, agree, figures_of

_VISITS = COUNTS.index("visits")


class Grouping(StrEnum):
    MONTH = "month"
    CLINIC = "clinic"
    STATION = "station"
    PHOTOGRAPHER = "photographer"


@dataclass(frozen=True)
class Period:
    site: str
    since: dt.date
    until: dt.date
    by: Grouping
    clinic: str | None = None


@dataclass(frozen=True)
class Breakdown:
    since: dt.date
    until: dt.date
    by: Grouping
    clinic: str | None
    groups: list[Figures]
    total: Figures


def read_figures(session: Session, asked: Period) -> Breakdown:
    parts: dict[str | None, list[list[int]]] = defaultdict(list)
    waits: dict[str | None, Counter[int]] = defaultdict(Counter)
    keys = counts.c[asked.by], counts.c.minutes_to_final
    summed = select(*keys, *(func.sum(counts.c[name]) for name in COUNTS)).where(_within(asked))
    for group, minutes, *values in session.execute(summed.group_by(*keys)).all():
        parts[group].append(values)
        if minutes is not None:
            waits[group][minutes] = values[_VISITS]
    sums = {
        group: Counter(dict(zip(COUNTS, map(sum, zip(*rows, strict=True)), strict=True)))
        for group, rows in parts.items()
    }
    for group, agreed in _blind_opinions(session, asked):
        sums[group].update(second_opinions=1, second_opinions_agreed=int(agreed))
    groups = [
        figures_of(group, Counts(**sums[group]), waits[group])
        for group in sorted(sums, key=lambda name: (name is None, (name or "").casefold()))
    ]
    everything = Counts(**sum(sums.values(), Counter[str]()))
    total = figures_of(None, everything, sum(waits.values(), Counter[int]()))
    return Breakdown(asked.since, asked.until, asked.by, asked.clinic, groups, total)


def _within(asked: Period) -> ColumnElement[bool]:
    days = and_(counts.c.site == asked.site, counts.c.date.between(asked.since, asked.until))
    return and_(days, counts.c.clinic == asked.clinic) if asked.clinic else days


def _blind_opinions(session: Session, asked: Period) -> Iterator[tuple[str | None, bool]]:
    """Each blind grade beside the standing review of the same images by someone else."""
    standing = ReviewRow.visit_id == counts.c.visit_id, ReviewRow.number == counts.c.review_number
    # Else a planner looks up the review of every visit, though few have a blind grade.
    graded = counts.c.visit_id.in_(select(BlindGradeRow.visit_id).filter_by(site=asked.site))
    pairs = (
        select(counts.c[asked.by], BlindGradeRow.grade, ReviewRow.grade)
        .join_from(BlindGradeRow, counts, counts.c.visit_id == BlindGradeRow.visit_id)
        .join(ReviewRow, and_(*standing))
        .where(_within(asked), graded)
        .where(BlindGradeRow.voided_at.is_(None), BlindGradeRow.grader != ReviewRow.reviewer)
    )
    for group, blind, review in session.execute(pairs):
        agreed = agree(blind.findings, review.findings)
        if agreed is not None and blind.gradable.keys() == review.gradable.keys():
            yield group, agreed
