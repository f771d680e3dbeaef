"""retina-screen doctor"""

from functools import partial
from typing import Annotated

import typer

from app.cli.failures import explain, explained, load_settings


def doctor(
    every_image: Annotated[
        bool, typer.Option("--every-image", help="Check every original's hash, not just a few.")
    ] = False,
) -> None:
    """Check the database, storage, bundle, runtime, disk and outbox, and say what to fix."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from app.cli import checks, destinations

    with explained():
        settings = load_settings()
    table, failed = Table.grid(padding=(0, 2)), False
    table.add_column(no_wrap=True)
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for name, check, advice in (
        ("database", checks.database, "Check RETINA_DATABASE_URL, or else RETINA_DATA_DIR."),
        ("storage", checks.storage, checks.storage_advice(settings)),
        ("images", partial(checks.images, every=every_image), "Fix the lines above first."),
        ("bundle", checks.bundle, ""),
        ("runtime", checks.runtime, ""),
        ("disk", checks.disk, ""),
        ("outbox", destinations.check, "Fix the lines above first."),
    ):
        try:
            table.add_row(Text("ok", "green"), name, check(settings))
        except Exception as error:
            cause = (explain(error) or f"{type(error).__name__}: {error}").strip()
            advice = "" if checks.says_the_fix(error) else advice
            table.add_row(Text("FAIL", "bold red"), name, f"{cause}\n{advice}".strip())
            failed = True
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(table)
    raise typer.Exit(1 if failed else 0)
