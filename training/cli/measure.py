"""`retina-lab measure`."""

from pathlib import Path
from typing import Annotated

import typer

from training.cli import options


def measure(
    data: Annotated[Path, typer.Option(help="The folder of public sets.")],
    models: options.Models = None,
    validation: Annotated[
        bool, typer.Option("--validation", help="Use the validation split, to choose on.")
    ] = False,
    card: Annotated[
        Path | None,
        typer.Option(help="A model card whose figures to rewrite.", exists=True, dir_okay=False),
    ] = None,
    work: options.Work = Path("runs"),
) -> None:
    """Recompute the model card's figures, for a bundle of the `shipped` recipe."""
    with options.needing("train"):
        from training.card.sections import rewrite_figures, sections
        from training.data.public import read_public_sets

        bundle = options.open_bundle(models)
        images, parts = read_public_sets(data), []
        for part in sections(bundle, images, "validation" if validation else "test", work):
            print(part, flush=True)
            parts.append(part)
        if card:
            rewrite_figures(card, "\n".join(parts))
