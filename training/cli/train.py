"""`retina-lab train`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.exchange.coding import Coding
from app.exchange.labels import read_labels
from training.cli import options

if TYPE_CHECKING:
    from training.evaluation.predictions import Prediction
    from training.runs import Outcome


def train(
    recipe: Annotated[
        str,
        typer.Argument(help="quick, trustdetector, dlifs, ldrb, gon, red, shipped or a TOML file."),
    ],
    data: Annotated[
        Path, typer.Option(help="The label table. For `shipped`, the folder of public sets.")
    ],
    out: Annotated[Path, typer.Option(help="Where to write the bundle.")],
    models: Annotated[
        Path | None,
        typer.Option(
            help="The bundle to start from. By default RETINA_MODELS, or the shipped one."
        ),
    ] = None,
    work: options.Work = Path("runs"),
    changes: options.Changes = None,
    as_json: options.Json = False,
    images: options.Images = None,
    columns: options.Columns = None,
    values: options.Values = None,
) -> None:
    """Train, export and write a bundle. Run it again to go on after an interruption."""
    with options.needing("train"):
        from training.recipes.loading import load_recipe

        chosen = load_recipe(recipe, changes or ())
        if chosen.kind == "shipped":
            from training.shipped import build_shipped

            options.say_written(build_shipped(chosen, data, out, work))
            return
        start, coding = options.open_bundle(models), Coding.parse(columns or (), values or ())
        if chosen.kind == "quick":
            from training.quick import adaptable, build_quick

            diseases = [name for spec in adaptable(start) for name in spec.diseases]
            table = read_labels(data, diseases, coding, images)
            outcome = build_quick(chosen, table, start, out, work)
        else:
            table = read_labels(data, chosen.diseases, coding, images)
            from training.dlifs import build_dlifs
            from training.trustdetector import build_trustdetector

            if chosen.kind == "dlifs":
                outcome = build_dlifs(chosen, table, start, out, work)
            else:
                outcome = build_trustdetector(chosen, table, start, out, work)
        if outcome:
            _show(outcome, as_json)


def _show(outcome: "Outcome", as_json: bool) -> None:
    from training.cli.output import show_scores
    from training.evaluation.scores import score

    tests = {"before": outcome.before, "test": outcome.tested}
    scores = {
        name: score(test, list(test[0].labels)) if test and _scorable(test) else None
        for name, test in tests.items()
    }
    if as_json:
        print(json.dumps({"bundle": outcome.bundle.id, **scores}, allow_nan=False))
        return
    for name, title in (("before", "The starting bundle"), ("test", "The written bundle")):
        if found := scores[name]:
            print(f"\n{title}, on the test split:\n")
            show_scores(found)
    if not outcome.bundle.manifest.validations:
        print("\nIt is validated nowhere: it clears no eye until `retina-lab validate` passes it.")
    options.say_written(outcome.bundle)


def _scorable(test: "list[Prediction]") -> bool:
    return any(p.poor is not None or p.labels.keys() & p.case.image.labels.keys() for p in test)
