"""`retina-lab selective-eating`."""

import json
from collections.abc import Mapping
from typing import Annotated, Any

import typer

from app.exchange.coding import Split
from app.screening.refusal import Refusal
from app.settings import DEFAULT_SITE
from training.cli import options
from training.cli.evaluate import chosen


def selective_eating(
    labels: options.Labels,
    labelled_quality: Annotated[
        bool, typer.Option("--labelled-quality", help="Sort by the column `quality`, not the gate.")
    ] = False,
    models: options.Models = None,
    site: options.Site = DEFAULT_SITE,
    split: Annotated[Split | None, typer.Option(help="Study only this split.")] = None,
    plot: options.Plot = None,
    as_json: options.Json = False,
    images: options.Images = None,
    columns: options.Columns = None,
    values: options.Values = None,
) -> None:
    """Compare a bundle's detectors on good, mixed and poor images, as DLIFS does."""
    with options.needing("lab"), options.open_examiner(models) as examiner:
        from training.evaluation.plots import roc_figure
        from training.evaluation.predictions import answers, predict
        from training.evaluation.selective_eating import by_quality, study

        rulebook = examiner.rulebook
        table = options.read_table(labels, rulebook.diseases, images, columns, values)
        table = chosen(table, split, rulebook.diseases)
        if not table.diseases or (labelled_quality and "quality" not in table.columns):
            wanted = "quality" if table.diseases else " or ".join(rulebook.diseases)
            raise Refusal("missing_column", f"{labels.name} has no column {wanted}.")
        predictions = predict(examiner, table, site, even_poor=True)
        groups = by_quality(predictions, labelled_quality)
        found = study(groups, table.diseases)
        found["left_out"] = len(predictions) - len(groups["mixed"])
        if plot:
            curves = {d: {n: answers(g, d) for n, g in groups.items()} for d in table.diseases}
            roc_figure(curves).savefig(plot)
    if as_json:
        print(json.dumps(found, allow_nan=False))
    else:
        _show(found)


def _show(found: Mapping[str, Any]) -> None:
    from training.cli.output import detection_cells, markdown

    sizes, diseases = found["images"], found["diseases"]
    rows = [
        [disease, name, str(each[name]["labelled"]), str(each[name]["unanswered"]), *cells]
        for disease, each in diseases.items()
        for name in sizes
        for cells in [detection_cells(each[name])]
    ]
    header = ["", "quality", "images", "no answer", "sensitivity", "specificity", "AUC"]
    print(markdown([header, *rows]))
    shares = [
        [
            disease,
            *(f"{each[name]['ill']} of {each[name]['labelled']}" for name in ("good", "poor")),
            "–" if each["p_value"] is None else f"{each['p_value']:.3g}",
        ]
        for disease, each in diseases.items()
    ]
    print(markdown([["graded positive", "good images", "poor images", "P (z-test)"], *shares]))
    overlap = [[name, str(count)] for name, count in found["overlap"].items()]
    print(markdown([["diseases in poor images", "images"], *overlap]))
    print(
        f"{sizes['poor']} of {sizes['mixed']} images are poor, and the detectors would flag "
        f"{found['poor_flagged']} of those. An image has no answer where the disc and fovea were "
        f"not found. {found['left_out']} more were rejected, or have no known quality."
    )
