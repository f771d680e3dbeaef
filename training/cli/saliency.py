"""`retina-lab saliency`."""

from pathlib import Path
from typing import Annotated

import typer

from app.screening.refusal import Refusal
from training.cli import options
from training.progress import note


def saliency(
    paths: Annotated[list[Path], typer.Argument(exists=True, help="Images, or folders of them.")],
    out: Annotated[Path, typer.Option(help="Where to write a PNG for each image.")],
    of: Annotated[str, typer.Option(help="`poor`, or a disease of ldrb, gon or red.")] = "poor",
    models: options.Models = None,
) -> None:
    """Draw where a network of DLIFS's recipe looks."""
    with options.needing("train"):
        from app.imaging.decode import decode
        from app.imaging.views import see
        from app.pipeline.folders import list_files
        from app.pipeline.submission import printable
        from training.evaluation import saliency as maps

        network, view = maps.load_dlifs(options.open_bundle(models), of)
        files, failed = list_files(paths), False
        out.mkdir(parents=True, exist_ok=True)
        for number, file in enumerate(files, 1):
            try:
                pixels = see(view, decode(file.read_bytes()).pixels)
            except Refusal as refusal:
                note(f"{printable(str(file))}: {refusal.message}")
                failed = True
                continue
            probability, gradients = maps.saliency(network, of, pixels)
            picture = out / f"{number}-{file.stem}-{of}.png"
            maps.side_by_side(pixels, gradients).save(picture)
            print(f"{printable(str(picture))}: {of} {probability:.1%}")
    raise typer.Exit(failed)
