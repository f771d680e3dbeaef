"""TrustDetector's recipe (Hu et al., MICCAI 2024), on a user's label table."""

from dataclasses import replace
from pathlib import Path

import torch

from app.exchange.coding import Split
from app.exchange.labels import LabelTable
from app.inference.bundle import Bundle
from app.inference.manifest import DetectorSpec
from app.screening.findings import DecisionRule
from app.screening.refusal import Refusal
from training.data.cache import Cache
from training.data.lessons import TableLessons
from training.data.splits import Splits, trust_split
from training.detector.objective import TrustObjective
from training.detector.reading import predict
from training.detector.whole_image import TrustDetector
from training.evaluation.metrics import levels_among, mean_metrics
from training.evaluation.predictions import Prediction, answers
from training.export.derived import check_free, derive_bundle
from training.loop import fit
from training.progress import is_main_process
from training.recipes.schema import TrustRecipe
from training.runs import WHOLE, Outcome, Run, cache_whole, described, lacking, require_columns

RULE = DecisionRule(threshold=0.5)


def build_trustdetector(
    recipe: TrustRecipe, table: LabelTable, start: Bundle, out: Path, work: Path
) -> Outcome | None:
    """None in all but one process of a distributed run."""
    cache, splits = prepare(recipe, table, work)
    run = Run.of(recipe, splits, work)
    check_free(out, run.id)
    network, lessons = train(recipe, cache, table, run)
    if not is_main_process():
        return None
    spec = DetectorSpec(
        file=run.export("trustdetector", network, lessons).name,
        view=recipe.view,
        diseases=described(recipe, table.diseases, RULE),
        recipe=recipe.model_dump(mode="json"),
    )
    tested = predictions(network, lessons, run, Split.TEST)
    return Outcome(derive_bundle(start, [spec], run.folder, run.learnt, out), tested)


def prepare(recipe: TrustRecipe, table: LabelTable, work: Path) -> tuple[Cache, Splits]:
    require_columns(table, recipe.diseases)
    cache = cache_whole(table, recipe.view, work)
    labelled = [case for case in cache.cases if case.image.labels]
    by_patient = recipe.split_by == "patient"
    splits = trust_split(labelled, table.diseases, by_patient, recipe.train_on_unclear)
    for disease in table.diseases:
        if lack := lacking(splits, [Split.TRAIN], disease):
            unclear = any(len(case.image.labels) < len(table.diseases) for case in labelled)
            if unclear and not recipe.train_on_unclear:
                lack += (
                    " The paper keeps every eye with an unknown label out of training: "
                    "to train on the labels that it does have, add --set train_on_unclear=true."
                )
            raise Refusal("too_few_labels", lack)
    return cache, splits


def train(
    recipe: TrustRecipe, cache: Cache, table: LabelTable, run: Run
) -> tuple[TrustDetector, TableLessons]:
    run.announce()
    levels = {
        name: levels_among(name, (case.image.labels.get(name) for case in cache.cases))
        for name in table.diseases
    }
    lessons = TableLessons(run.splits[Split.TRAIN], cache, WHOLE, recipe.view, levels, recipe)
    torch.manual_seed(recipe.seed)
    network = TrustDetector(recipe, {name: len(classes) for name, classes in levels.items()})
    objective = TrustObjective(network, lessons.ratios, recipe.alpha, recipe.beta)

    def validate() -> dict[str, float]:
        found = paper_means(network, lessons, run, Split.VALIDATION)
        return {name: value for name, value in found.items() if value is not None}

    fit(objective, [{"params": objective.parameters()}], lessons, recipe, run.folder, validate)
    return network, lessons


def predictions(
    network: TrustDetector, lessons: TableLessons, run: Run, split: Split
) -> list[Prediction]:
    rules = dict.fromkeys(lessons.levels, RULE)
    return predict(network, replace(lessons, cases=run.splits[split]), rules)


def paper_means(
    network: TrustDetector, lessons: TableLessons, run: Run, split: Split
) -> dict[str, float | None]:
    predicted = predictions(network, lessons, run, split)
    return mean_metrics({name: answers(predicted, name) for name in lessons.levels})
