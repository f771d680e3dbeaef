"""retina-screen keys"""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.failures import explained, load_settings
from app.screening.roles import Role

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

cli = typer.Typer(help="Make, list and revoke access keys.", no_args_is_help=True)


@cli.command()
def create(
    name: Annotated[str, typer.Argument(help="Who or what will hold the key.")],
    role: Annotated[Role, typer.Option(case_sensitive=False, help="An admin has every role.")],
    site: Annotated[
        list[str] | None,
        typer.Option(help="The only site that the key can see.", show_default="default"),
    ] = None,
    clinic: Annotated[str, typer.Option(help="Where the station stands, for the figures.")] = "",
) -> None:
    """Print a new key. It is shown only this once."""
    if site and len(site) > 1:
        raise typer.BadParameter("A key has one site. Make a key for each.", param_hint="--site")

    from app.records.access.keys import create_key, find_caller, sites
    from app.settings import DEFAULT_SITE

    with _records() as session:
        before = sites(session)
        key = create_key(session, name, role, site[0] if site else DEFAULT_SITE, clinic)
        holder = find_caller(session, key)
        assert holder is not None
        _audit(session, holder.site, f"created the {role} key {holder.name}")
    if holder.site not in before:
        print(
            f"Made the new site {holder.site}. No key of {', '.join(before)} sees its eyes.",
            file=sys.stderr,
        )
    print(key)


@cli.command("list")
def list_() -> None:
    """Show every key's name, role, site and clinic."""
    from rich.console import Console
    from rich.table import Table

    from app.records.access.keys import list_keys

    table = Table("id", "name", "role", "site", "created", "revoked", "clinic", box=None)
    with _records() as session:
        zone_of = load_settings().zone_of
        for key in list_keys(session):
            times = key.created_at, key.revoked_at
            days = (f"{t.astimezone(zone_of(key.site)):%Y-%m-%d}" if t else "" for t in times)
            table.add_row(f"#{key.id}", key.name, key.role, key.site, *days, key.clinic)
    Console(markup=False, emoji=False).print(table)


@cli.command()
def place(
    key: Annotated[str, typer.Argument(help="Its name, or its id, such as '#7'.")],
    clinic: Annotated[str, typer.Option(help="Where it stands from now on. '' is none.")],
) -> None:
    """Give a key its clinic. What it has already sent keeps the one it had."""
    from app.records.access.keys import live_key, set_clinic

    with _records() as session:
        set_clinic(session, row := live_key(session, key), clinic)
        where = f"the clinic {row.clinic}" if row.clinic else "no clinic"
        _audit(session, row.site, f"placed the key #{row.id}, {row.name}, in {where}")
    print(f"#{row.id}, {row.name}, is now in {where}.", file=sys.stderr)


@cli.command()
def revoke(key: Annotated[str, typer.Argument(help="Its name, or its id, such as '#7'.")]) -> None:
    """Stop a key from working, at once."""
    from app.records.access.keys import revoke_key

    with _records() as session:
        revoked = revoke_key(session, key)
        _audit(session, revoked.site, f"revoked the key #{revoked.id}, {revoked.name}")
    print(f"Revoked #{revoked.id}, {revoked.name}, of site {revoked.site}.", file=sys.stderr)


def _audit(session: "Session", site: str, what: str) -> None:
    from app.records.access.audit import Action, AuditRow

    session.add(AuditRow(site=site, who="command line", action=Action.CHANGED, what=what))


@contextmanager
def _records() -> Iterator["Session"]:
    from app.records.database import Database

    with (
        explained(),
        closing(Database.open(load_settings())) as database,
        database.writing() as session,
    ):
        yield session
