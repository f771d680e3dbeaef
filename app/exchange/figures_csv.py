"""A programme's figures as a spreadsheet."""

from dataclasses import fields
from io import StringIO

from app.exchange.spreadsheet import BOM, write_row
from app.records.visits.figures import Breakdown
from app.screening.figures import COUNTS, Rates

_RATES = [field.name for field in fields(Rates)]


def figures_csv(breakdown: Breakdown) -> str:
    """It has no row for the total, so that a column's sum is right."""
    text = StringIO()
    write_row(text, [breakdown.by, *COUNTS, *_RATES])
    for row in breakdown.groups:
        write_row(text, [row.group, *vars(row.counts).values(), *(getattr(row, r) for r in _RATES)])
    return BOM + text.getvalue()
