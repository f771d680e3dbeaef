"""The `retina-screen` command. Each command imports what it needs, so that the rest start fast."""

import sys
from io import TextIOWrapper

import typer

from app.cli import backup, compare, doctor, importing, keys, screen, serve, watch

cli = typer.Typer(
    help="Screen retinal images, and report on each eye. Not a certified medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
cli.command()(serve.serve)
cli.command()(screen.screen)
cli.command()(watch.watch)
cli.command("import")(importing.import_)
cli.command()(compare.compare)
cli.command()(doctor.doctor)
cli.command()(backup.backup)
cli.command()(backup.restore)
cli.add_typer(keys.cli, name="keys")


def run(commands: typer.Typer) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            # Windows gives a file or a pipe a code page that lacks most letters, and would put a
            # second carriage return into each line of a CSV.
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace", newline="\n")
    commands()


def main() -> None:
    run(cli)
