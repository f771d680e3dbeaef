"""retina-screen compare"""

import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from app.cli.failures import explained, load_settings
from app.screening.dates import day_of, parse_moment
from app.screening.refusal import Refusal

_COLUMNS = ("site", "eye", "date", "now", "candidate", "clinician", "changes")
_UNREAD = "unreadable"


def compare(
    bundle: Annotated[
        Path, typer.Argument(exists=True, file_okay=False, help="The candidate bundle's folder.")
    ],
    site: Annotated[str | None, typer.Option(help="Only this site's visits.")] = None,
    since: Annotated[str, typer.Option(help="Only visits on or after this day.")] = "",
    sample: Annotated[
        int | None, typer.Option(min=1, help="Only this many visits, drawn at random.")
    ] = None,
) -> None:
    """Print the visits that another bundle would judge differently. It changes no record."""
    from app.archive import comparing
    from app.cli.output import with_progress
    from app.exchange.spreadsheet import write_row
    from app.pipeline.examiner import Examiner
    from app.records.database import Database
    from app.records.images.stores import open_store

    moves, changed, calmed = Counter[tuple[str, str, str | None]](), 0, 0
    with explained():
        settings, day = load_settings(), parse_moment("--since", since)
        with (
            closing(Database.existing(settings)) as database,
            closing(Examiner(settings.model_copy(update={"models": bundle}))) as candidate,
        ):
            database.require_newest_schema()
            visits = comparing.choose_visits(database, site, day and day_of(day), sample)
            if not visits:
                raise Refusal("not_found", "No visit on record matches.")
            store = open_store(settings)
            write_row(sys.stdout, _COLUMNS)
            each = (comparing.compare(database, store, candidate, visit) for visit in visits)
            for found in filter(None, with_progress(each, len(visits))):
                now, new = found.now, found.candidate
                move = now.machine_recommendation, new.machine_recommendation if new else _UNREAD
                moves[*move, found.clinician] += 1
                calmed += found.loses_urgency
                if changes := "; ".join(found.changes):
                    changed += 1
                    where = found.site, now.eye_id, now.visit.date
                    write_row(sys.stdout, (*where, *move, found.clinician, changes))
    _summarise(moves, changed, calmed)


def _summarise(moves: Counter[tuple[str, str, str | None]], changed: int, calmed: int) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    from app.screening.recommendation import Recommendation

    pairs = Counter((now, new) for now, new, _ in moves.elements())
    columns = [*Recommendation, *{_UNREAD} & {new for _, new in pairs}]
    table = Table("now \\ candidate", box=box.SIMPLE_HEAD)
    for column in columns:
        table.add_column(column, justify="right")
    for now in Recommendation:
        table.add_row(now, *(str(pairs[now, new]) for new in columns))
    refer = Recommendation.REFER
    lost = [by for now, new, by in moves.elements() if now == refer and new not in (refer, _UNREAD)]
    Console(stderr=True, markup=False, highlight=False).print(
        table,
        f"Visits that would change: {changed} of {moves.total()}.\n"
        f"Referrals that would be lost: {len(lost)}, "
        f"of which a clinician confirmed {lost.count(refer)}.\n"
        f"Urgent referrals that would no longer be urgent: {calmed}.",
    )
