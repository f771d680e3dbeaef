"""DLIFS's recipe (Li et al., npj Digital Medicine 2020): its gate, and its diagnostic systems."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from app.exchange.coding import Split
from app.exchange.labels import LabelTable
from app.inference.bundle import Bundle
from app.inference.manifest import DetectorSpec, GateSpec
from app.screening.findings import DecisionRule, Label
from app.screening.refusal import Refusal
from training.data.cohort import Case
from training.data.lessons import TableLessons
from training.data.splits import DLIFS_SHARES, split_by_person, with_validation
from training.detector.losses import UNKNOWN
from training.detector.reading import logits_and_labels, predict
from training.detector.whole_image import Dlifs
from training.evaluation.metrics import TWO_LEVELS
from training.export.derived import check_free, derive_bundle
from training.loop import VALIDATION_LOSS, Batch, fit
from training.progress import is_main_process, note
from training.recipes.schema import DlifsRecipe
from training.runs import WHOLE, Outcome, Run, cache_whole, described, lacking, require_columns

POOR = "poor"


class DlifsGate(Dlifs):
    def forward(self, image: Tensor) -> dict[str, Tensor]:
        return {POOR: self.read(image).logits[POOR][:, 1].sigmoid()}


class _Objective(nn.Module):
    def __init__(self, network: Dlifs) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        logits = torch.cat(list(self.network.read(batch["image"]).logits.values()))
        return {"bce": binary_cross_entropy(logits, batch["labels"].T.flatten())}


def binary_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """A mean over the known labels. Each row of `logits` is (0, z)."""
    return functional.cross_entropy(logits.float(), labels, ignore_index=UNKNOWN)


def build_dlifs(
    recipe: DlifsRecipe, table: LabelTable, start: Bundle, out: Path, work: Path
) -> Outcome | None:
    """None in all but one process of a distributed run."""
    require_columns(table, recipe.diseases or ["quality"])
    cache, names = cache_whole(table, recipe.view, work), list(table.diseases) or [POOR]
    cases = _good(cache.cases) if recipe.diseases else _labelled_by_quality(cache.cases)
    splits = with_validation(split_by_person(cases, names, DLIFS_SHARES), names)
    for name in names:
        if lack := lacking(splits, [Split.TRAIN, Split.VALIDATION], name):
            raise Refusal("too_few_labels", lack)
    run = Run.of(recipe, splits, work)
    check_free(out, run.id)
    run.announce()

    levels = dict.fromkeys(names, TWO_LEVELS)
    lessons = TableLessons(
        splits[Split.TRAIN], cache, WHOLE, recipe.view, levels, recipe, False, recipe.copies
    )
    network = _train(recipe, lessons, run)
    if not is_main_process():
        return None
    rule = DecisionRule(recipe.threshold)
    spec = _spec(recipe, run.export(names[0], network, lessons).name, names)
    test = replace(lessons, cases=splits[Split.TEST])
    tested = predict(network, test, dict.fromkeys(names, rule))
    if not recipe.diseases:
        tested = [
            replace(
                p,
                labels={},
                poor=p.labels[POOR] is Label.PRESENT,
                poor_probability=p.probabilities[POOR],
            )
            for p in tested
        ]
    return Outcome(derive_bundle(start, [spec], run.folder, run.learnt, out), tested)


def _good(cases: list[Case]) -> list[Case]:
    if poor := sum(bool(case.image.poor) for case in cases):
        note(f"{poor} images are marked poor, and are left out as in the paper.")
    return [case for case in cases if case.image.labels and not case.image.poor]


def _labelled_by_quality(cases: list[Case]) -> list[Case]:
    return [
        replace(case, image=replace(case.image, labels={POOR: TWO_LEVELS[case.image.poor]}))
        for case in cases
        if case.image.poor is not None
    ]


def _train(recipe: DlifsRecipe, lessons: TableLessons, run: Run) -> Dlifs:
    torch.manual_seed(recipe.seed)
    network = (Dlifs if recipe.diseases else DlifsGate)(recipe, list(lessons.levels))
    held_out = replace(lessons, cases=run.splits[Split.VALIDATION])

    def validate() -> dict[str, float]:
        logits, labels = zip(*logits_and_labels(network, held_out).values(), strict=True)
        return {VALIDATION_LOSS: float(binary_cross_entropy(torch.cat(logits), torch.cat(labels)))}

    objective, groups = _Objective(network), [{"params": network.parameters()}]
    fit(
        objective,
        groups,
        lessons,
        recipe,
        run.folder,
        validate,
        decay=False,
        patience=recipe.patience,
    )
    return network


def _spec(recipe: DlifsRecipe, file: str, names: list[str]) -> GateSpec | DetectorSpec:
    record = recipe.model_dump(mode="json")
    if not recipe.diseases:
        return GateSpec(file=file, view=recipe.view, threshold=recipe.threshold, recipe=record)
    rule = DecisionRule(recipe.threshold)
    return DetectorSpec(
        file=file, view=recipe.view, diseases=described(recipe, names, rule), recipe=record
    )
