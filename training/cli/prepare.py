"""`retina-lab prepare`."""

from pathlib import Path
from typing import Annotated

import typer

from training.cli import options
from training.data import public


def prepare(
    name: Annotated[
        str, typer.Argument(metavar="SET", help=f"{', '.join(public.READERS)}; or all of them.")
    ],
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The set. For all, a folder of sets by name.")
    ],
    out: Annotated[Path | None, typer.Option(help="The table. By default SET.csv.")] = None,
) -> None:
    """Turn a public set, as its publisher lays it out, into a label table."""
    with options.needing("lab"):
        out = out or Path(f"{name}.csv")
        print(f"Wrote {public.prepare(name, folder, out)} images to {out}.")
