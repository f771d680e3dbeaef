"""`retina-lab train`."""

from pathlib import Path
from typing import Annotated

import typer

from training.cli import options


def train(
    recipe: Annotated[str, typer.Argument(help="A built-in recipe's name, or a TOML file.")],
    data: Annotated[Path, typer.Option(help="For `shipped`, the folder of public sets.")],
    out: Annotated[Path, typer.Option(help="Where to write the bundle.")],
    work: Annotated[Path, typer.Option(help="Where to keep checkpoints and curves.")] = Path(
        "runs"
    ),
    changes: Annotated[
        list[str] | None, typer.Option("--set", help="Change the recipe: section.key=value.")
    ] = None,
) -> None:
    """Train, export and write a bundle. Run it again to go on after an interruption."""
    with options.needing("train"):
        from training.recipes.loading import load_recipe
        from training.shipped import build_shipped

        bundle = build_shipped(load_recipe(recipe, changes or ()), data, out, work)
    print(f"Wrote bundle {bundle.id}. Serve it with RETINA_MODELS={out}")
