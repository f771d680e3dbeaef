"""retina-screen import"""

import sys
from collections import Counter
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from app.cli.failures import explained, load_settings
from app.screening.dates import day_of, parse_moment
from app.watch.names import OPTOS, NamePattern

_TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm")


def import_(
    source: Annotated[
        Path, typer.Argument(exists=True, help="A folder, or a CSV or xlsx table of files.")
    ],
    site: Annotated[str, typer.Option(help="The site that the eyes belong to.")] = "default",
    pattern: Annotated[
        str, typer.Option(help="In a folder: how files that are not DICOM are named.")
    ] = OPTOS,
    column: Annotated[
        list[str] | None, typer.Option(help="In a table: rename a column, as in MRN=patient.")
    ] = None,
    values: Annotated[
        list[str] | None,
        typer.Option("--map", help="In a table: explain values, as in glaucoma:Y=present."),
    ] = None,
    images: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="Where a table's paths start."),
    ] = None,
    blind: Annotated[
        bool, typer.Option("--blind", help="The table's graders had not seen the models' answers.")
    ] = False,
    date: Annotated[str, typer.Option(help="The visit's day, for files that have none.")] = "",
    to_pacs: Annotated[
        bool, typer.Option("--to-pacs", help="Have the service send each study its report.")
    ] = False,
    again: Annotated[
        bool, typer.Option("--again", help="Read files that are on record too, to mend originals.")
    ] = False,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Screen on this Ray cluster.")
    ] = None,
) -> None:
    """Screen an archive into the database. Run it again to resume. Prints the refused files."""
    if not source.is_dir() and source.suffix.lower() not in _TABLES:
        raise typer.BadParameter("Name a folder of images, or a CSV or xlsx table that lists them.")
    if source.is_dir() and (column or values or images or blind):
        raise typer.BadParameter("--column, --map, --images and --blind need a table.")

    from rich.console import Console

    from app.archive.grades import USUAL_DISEASES, keep_grades
    from app.archive.importing import Examine, Import, examine_here
    from app.archive.listing import Listed, Refused, list_folder, list_table
    from app.cli.output import with_progress
    from app.exchange.coding import Coding
    from app.exchange.spreadsheet import write_row
    from app.pipeline.service import Service
    from app.records.access.keys import known_site, sites

    counts, output = Counter[str](), sys.stdout

    def refuse(refused: Refused) -> None:
        # On a terminal, the progress bar has put a stream of its own in place.
        stream = sys.stdout if output.isatty() else output
        if not counts["refused"]:
            write_row(stream, ("image", "code", "message"))
        counts["refused"] += 1
        write_row(stream, (refused.file, refused.code, refused.message))
        stream.flush()

    # Ray prints its notices on standard output, where they would spoil the table.
    with explained(), redirect_stdout(sys.stderr):
        examine: Examine = examine_here
        if ray is not None:
            from app.archive.cluster import examine_on_ray, require_cluster

            require_cluster(ray)
            examine = partial(examine_on_ray, ray)
        day = parse_moment("--date", date)
        coding = Coding.parse(column or (), values or ())
        with Service.open(load_settings()) as service:
            job = Import(service, known_site(service.database, site), day and day_of(day), to_pacs)
            diseases = dict.fromkeys([*service.examiner.rulebook.diseases, *USUAL_DISEASES])
            with service.database.reading() as session:
                other_sites = set(sites(session)) - {job.site}
            with Console(stderr=True).status("Listing the files"):
                listing = list(
                    list_folder(source, NamePattern(pattern))
                    if source.is_dir()
                    else list_table(source, coding, images, diseases, other_sites)
                )
            if not listing:
                raise typer.BadParameter("There are no files to import there.")
            files = [entry for entry in listing if isinstance(entry, Listed)]
            graded = [file for file in files if file.said]
            if blind and files and not graded:
                raise typer.BadParameter("--blind would have no effect: no column holds grades.")
            remaining = files if again else job.remaining(files)
            counts["imported before"] = len(files) - len(remaining)
            for entry in listing:
                if isinstance(entry, Refused):
                    refuse(entry)
            for outcome in with_progress(job.run(remaining, examine), len(remaining)):
                if isinstance(outcome, Refused):
                    refuse(outcome)
                else:
                    counts["repeated" if outcome.duplicate else outcome.status] += 1
            for kept in keep_grades(service.database, job.site, graded, blind=blind):
                if isinstance(kept, Refused):
                    refuse(kept)
                else:
                    counts[kept] += 1
    kinds = ("screened", "ungradable", "repeated", "imported before", "refused")
    print(", ".join(f"{counts[kind]} {kind}" for kind in kinds) + ".", file=sys.stderr)
    if graded:
        said = {name for file in graded if file.said for name in file.said.labels}
        read = ", ".join(name for name in diseases if name in said)
        print(
            f"Visits: {counts['graded']} graded, {counts['graded blind']} graded blind, "
            f"{counts['ungraded']} with no grade."
            + (f" The grades are of {read}, and of nothing else." if read else ""),
            file=sys.stderr,
        )
    raise typer.Exit(1 if counts["refused"] else 0)
