"""`retina-lab table`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from app.screening.refusal import Refusal
from training.cli import options
from training.progress import is_main_process


def table(
    number: Annotated[
        int, typer.Argument(min=2, max=4, help="2: baselines. 3: ablations. 4: α and β.")
    ],
    data: Annotated[Path, typer.Option(help="The label table.")],
    seeds: Annotated[int, typer.Option(min=1, help="Runs for each row.")] = 5,
    recipe: Annotated[str, typer.Option(help="The recipe that the rows vary.")] = "trustdetector",
    work: options.Work = Path("runs"),
    changes: options.Changes = None,
    as_json: options.Json = False,
    images: options.Images = None,
    columns: options.Columns = None,
    values: options.Values = None,
) -> None:
    """Reproduce one of TrustDetector's tables. Run it again to go on after an interruption."""
    with options.needing("train"):
        from training.recipes.loading import load_recipe

        chosen = load_recipe(recipe, changes or ())
        if chosen.kind != "trustdetector":
            raise Refusal("invalid_recipe", "The tables need a recipe of the kind trustdetector.")
        labels = options.read_table(data, chosen.diseases, images, columns, values)

        from training.cli.output import markdown
        from training.evaluation.metrics import MEANS
        from training.evaluation.tables import run_table

        result = run_table(number, chosen, labels, seeds, work)
    if not is_main_process():
        return
    if as_json:
        print(json.dumps(result, allow_nan=False))
        return
    rows = [[name, *map(_cell, means.values())] for name, means in result["rows"].items()]
    print(markdown([["", *MEANS], *rows]))
    print(
        f"Per cent, mean ± sd over {seeds} seeds, on {result['images']} {result['split']} images."
    )


def _cell(summary: dict[str, Any] | None) -> str:
    if summary is None:
        return "–"
    spread = "" if summary["sd"] is None else f" ± {100 * summary['sd']:.2f}"
    return f"{100 * summary['mean']:.2f}{spread}"
