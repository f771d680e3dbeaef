"""`retina-lab train`."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from app.exchange.coding import Split
from app.exchange.labels import LabelTable
from app.inference.bundle import Bundle
from app.screening.refusal import Refusal
from app.settings import DEFAULT_SITE
from training.cli import options


def train(
    recipe: Annotated[
        str,
        typer.Argument(help="quick, trustdetector, dlifs, ldrb, gon, red, shipped or a TOML file."),
    ],
    data: Annotated[
        Path, typer.Option(help="The label table. For `shipped`, also a folder of public sets.")
    ],
    out: Annotated[Path, typer.Option(help="Where to write the bundle.")],
    models: options.Models = None,
    work: options.Work = Path("runs"),
    changes: options.Changes = None,
    as_json: options.Json = False,
    images: options.Images = None,
    columns: options.Columns = None,
    values: options.Values = None,
) -> None:
    """Train networks into a copy of a bundle. Run it again to go on after an interruption."""
    with options.needing("train"):
        from training.data.public import table_of
        from training.recipes.loading import load_recipe
        from training.train.adapting import Adaptation
        from training.train.bundle import check_free
        from training.train.path import train_bundle
        from training.train.planning import plan

        start = options.open_bundle(models)
        chosen = load_recipe(recipe, changes or (), Adaptation(start).sections)
        labels = table_of(data, work) if chosen.kind == "shipped" else data
        table = options.read_table(labels, chosen.diseases, images, columns, values, chosen.columns)
        runs = plan(chosen, table, work, start)
        check_free(out, [run.folder.name for run in runs])
        if bundle := train_bundle(runs, start, out):
            # The public sets' test split is for `measure` alone, so that no choice is made on it.
            tested = () if chosen.kind == "shipped" else runs[0].splits[Split.TEST]
            test = replace(table, images=tuple(case.image for case in tested))
            before = _scores(start, test) if chosen.kind == "quick" else None
            _show(bundle, {"before": before, "test": _scores(bundle, test)}, as_json)


def _scores(bundle: Bundle, test: LabelTable) -> dict[str, Any] | None:
    """As the service reads the images."""
    from training.evaluation.predictions import predict
    from training.evaluation.scores import score

    if not test.images:
        return None
    with options.open_examiner(bundle.folder) as examiner, suppress(Refusal):
        diseases = [name for name in test.diseases if name in bundle.manifest.diseases]
        return score(predict(examiner, test, DEFAULT_SITE), diseases)
    return None


def _show(bundle: Bundle, scores: dict[str, Any], as_json: bool) -> None:
    from training.cli.output import show_scores

    if as_json:
        print(json.dumps({"bundle": bundle.id, **scores}, allow_nan=False))
        return
    for name, title in (("before", "The starting bundle"), ("test", "The written bundle")):
        if found := scores[name]:
            print(f"\n{title}, on the test split:\n")
            show_scores(found)
    if not bundle.manifest.validations:
        print("\nIt is validated nowhere: it clears no eye until `retina-lab validate` passes it.")
    options.say_written(bundle)
