"""TrustDetector's Tables 2 to 4: variants of one recipe, each over several seeds."""

import json
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, TypeAlias

from app.exchange.coding import Split
from app.exchange.labels import LabelTable
from app.screening.refusal import Refusal
from training.evaluation.metrics import MEANS, mean_metrics
from training.evaluation.predictions import Prediction, answers
from training.networks.detector import Detector
from training.progress import is_main_process
from training.recipes.schema import Recipe
from training.train.exporting import described
from training.train.planning import plan
from training.train.runs import Run
from training.train.scoring import scores_of

Means: TypeAlias = dict[str, float | None]
_PLAIN = {"alpha": 0.0, "beta": 0.0}
_BASELINES = {
    "ResNet-50": "resnet50.a1_in1k",
    "SENet": "seresnet50.a1_in1k",
    "Swin-T": "swin_tiny_patch4_window7_224.ms_in22k",
    "ConvNeXt V1": "convnext_tiny.fb_in22k",
    "ConvNeXt V2": "convnextv2_tiny.fcmae_ft_in22k_in1k",
}
_WEIGHTS = [(0.2, 0.05), (0.2, 0.1), (0.2, 0.2), (0.1, 0.1), (0.3, 0.1)]
_ABLATIONS: Any = {
    "TrustDetector": {},
    "without EyeCon": {"alpha": 0.0},
    "without Rank": {"beta": 0.0},
}
TABLES: dict[int, dict[str, dict[str, Any]]] = {
    2: {name: _PLAIN | {"backbone": own} for name, own in _BASELINES.items()}
    | {"TrustDetector": {}},
    3: _ABLATIONS,
    4: {f"α {a}, β {b}": {"alpha": a, "beta": b} for a, b in _WEIGHTS},
}
"""How each row changes the recipe."""


def run_table(
    number: int, recipe: Recipe, table: LabelTable, seeds: int, work: Path
) -> dict[str, Any]:
    """All runs share one split. A run that another table has finished is not trained again."""
    split = Split.VALIDATION if number == 4 else Split.TEST
    (run,) = plan(recipe, table, work)
    if not run.splits[split]:
        raise Refusal("empty_split", f"Table {number} needs images in the {split} split.")
    rows = {}
    for name, changes in TABLES[number].items():
        variants = (changes | {"seed": run.recipe.seed + n} for n in range(seeds))
        runs = (replace(run, recipe=run.recipe.model_copy(update=each)) for each in variants)
        trials = [_means(each)[split] for each in runs]
        rows[name] = {metric: _summary([trial[metric] for trial in trials]) for metric in MEANS}
    images = len(run.splits[split])
    return {"table": number, "split": split, "images": images, "seeds": seeds, "rows": rows}


def _means(run: Run) -> dict[str, Means]:
    """As in the paper, with no gate before the network."""
    file = run.folder / "means.json"
    if file.exists():
        return dict(json.loads(file.read_text()))
    network, diseases, means = run.fit(), described(run.recipe), {}
    assert isinstance(network, Detector)
    for split in (Split.VALIDATION, Split.TEST):
        examples = run.examples(split)
        predictions = [Prediction(case) for case in examples.cases]
        for name, scores in scores_of(network, examples).items():
            for prediction, own in zip(predictions, scores.tolist(), strict=True):
                prediction.labels[name] = diseases[name].rule.decide(tuple(own)).label
        means[split.value] = mean_metrics({name: answers(predictions, name) for name in diseases})
    if is_main_process():
        file.with_suffix(".part").write_text(json.dumps(means))
        file.with_suffix(".part").replace(file)
        # A table's thirty checkpoints would take 10 GB.
        (run.folder / "checkpoint.pt").unlink()
    return means


def _summary(values: list[float | None]) -> dict[str, Any] | None:
    if not (known := [value for value in values if value is not None]):
        return None
    return {"mean": fmean(known), "sd": stdev(known) if known[1:] else None, "seeds": known}
