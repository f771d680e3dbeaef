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
    retrain: Annotated[
        bool, typer.Option(help="Also train the recipe again, without each camera and by folds.")
    ] = True,
    start: Annotated[
        Path | None, typer.Option(help="The bundle that training started from, if not this one.")
    ] = None,
    work: options.Work = Path("runs"),
) -> None:
    """Recompute the model card's figures, for a bundle of the `shipped` recipe."""
    with options.needing("train"):
        from app.exchange.coding import Split
        from app.pipeline.cpu import cpu_quota
        from training.cli.output import markdown
        from training.data.public import read_public
        from training.evaluation.card.reader import Reader
        from training.evaluation.card.sections import rewrite_figures, sections
        from training.progress import note

        bundle, split = options.open_bundle(models), Split.VALIDATION if validation else Split.TEST
        reader = Reader(bundle, read_public(data, work), [split], work, cpu_quota())
        # Folds read every Optos eye, and a manifest of format 1 does not hold whole recipes.
        whole = all("model" in spec.recipe for spec in bundle.manifest.networks)
        again = retrain and not validation and whole
        if retrain and not (validation or whole):
            note("A network's recipe is of format 1, so nothing is trained again.")
        origin = options.open_bundle(start) if start else bundle
        parts = [f"Measured on weights `{bundle.manifest.weights_id}`, and {split} images.\n"]
        for title, figures in sections(reader, origin if again else None):
            if rows := [[f.what, f.measured_on, f.shown, str(f.n)] for f in figures if f.n]:
                header = ["what", "measured on", "figure (95% interval)", "n"]
                parts.append(f"### {title}\n\n{markdown([header, *rows])}")
                print(parts[-1], flush=True)
        if card:
            rewrite_figures(card, "\n".join(parts))
