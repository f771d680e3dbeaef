"""retina-screen screen"""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from app.cli.failures import explained, load_settings


def screen(
    paths: Annotated[
        list[Path], typer.Argument(exists=True, readable=False, help="Image files and folders.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object to a line.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="A table for a spreadsheet.")] = False,
    site: Annotated[str, typer.Option(help="Use this site's thresholds.")] = "default",
) -> None:
    """Screen files and folders, with no server or database."""
    if as_json and as_csv:
        raise typer.BadParameter("Choose --json or --csv, not both.")

    from app.cli import output
    from app.pipeline.examiner import Examiner
    from app.pipeline.files import screen_files
    from app.pipeline.folders import list_files

    if not (files := list_files(paths)):
        raise typer.BadParameter("There are no files to screen there.")
    with explained(), closing(Examiner(load_settings())) as examiner:
        images = screen_files(examiner, files, site)
        images = output.with_progress(images, len(files), streaming=as_json or as_csv)
        show = output.show_json if as_json else output.show_csv if as_csv else output.show_table
        show(images, examiner.rulebook, site)
