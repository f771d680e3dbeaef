"""`retina-lab evaluate`."""

import json
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from app.exchange.coding import Coding, Split
from app.exchange.image_rows import open_table
from app.exchange.labels import LabelTable, read_labels, read_predictions
from app.screening.refusal import Refusal
from app.settings import DEFAULT_SITE
from training.cli import options
from training.progress import note


def evaluate(
    labels: options.Labels,
    predictions: Annotated[
        Path | None, typer.Option(help="Score this table of answers instead of a bundle.")
    ] = None,
    models: options.Models = None,
    site: options.Site = DEFAULT_SITE,
    split: Annotated[Split | None, typer.Option(help="Score only this split.")] = None,
    plot: options.Plot = None,
    as_json: options.Json = False,
    images: options.Images = None,
    columns: options.Columns = None,
    values: options.Values = None,
) -> None:
    """Score a bundle, or any system's predictions, against a label table."""
    if predictions and models:
        raise typer.BadParameter("Choose --predictions or --models, not both.")
    with options.needing("lab"):
        from training.cli.output import show_scores
        from training.evaluation import predictions as paired
        from training.evaluation.plots import roc_figure
        from training.evaluation.scores import score

        coding = Coding.parse(columns or (), values or ())
        if predictions:
            diseases = paired.shared_diseases(labels, predictions, coding)
            beside = [open_table(predictions, coding)]
            table = read_labels(labels, diseases, coding, images, need_files=False, beside=beside)
            theirs = read_predictions(predictions, diseases, coding)
            if lacking := set(table.diseases) - set(theirs.diseases):
                note(f"Not scored, as {predictions.name} lacks it: {', '.join(sorted(lacking))}.")
            table = chosen(replace(table, diseases=theirs.diseases), split, diseases)
            answered = paired.of_table(table, theirs)
        else:
            with options.open_examiner(models) as examiner:
                diseases = list(examiner.rulebook.diseases)
                table = options.read_table(labels, diseases, images, columns, values)
                answered = paired.predict(examiner, table := chosen(table, split, diseases), site)
        scores = score(answered, table.diseases)
        if plot:
            curves = {name: {"": paired.answers(answered, name)} for name in table.diseases}
            gate = {"poor quality": {"": paired.gate_answers(answered)}} if scores["gate"] else {}
            roc_figure(curves | gate).savefig(plot)
    if as_json:
        print(json.dumps(scores, allow_nan=False))
    else:
        show_scores(scores)


def chosen(table: LabelTable, split: Split | None, diseases: Collection[str]) -> LabelTable:
    """The rows of one split, from a table that has something to score."""
    if not table.diseases and "quality" not in table.columns:
        raise Refusal(
            "missing_column",
            f"No column to score: expected {', '.join([*diseases, 'quality'])}, and "
            f"{table.path.name} has {', '.join(table.columns)}. Rename yours with --column.",
        )
    rows = tuple(image for image in table.images if split in (None, image.split))
    if not rows:
        raise Refusal("empty_table", f"No row of {table.path.name} has the split {split}.")
    return replace(table, images=rows)
