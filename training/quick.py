"""`train quick`: the shipped detectors, adapted to a clinic's own labels on a CPU."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch
from safetensors.torch import load_file
from torch.nn import functional

from app.exchange.coding import Split
from app.exchange.labels import LabelTable
from app.imaging.picture import Picture
from app.imaging.views import LandmarkView, Pixels, see
from app.inference.bundle import Bundle
from app.inference.manifest import DetectorSpec
from app.inference.networks import Networks, working_landmarks
from app.screening.findings import Disease
from app.screening.refusal import Refusal
from training.data.cache import Cache
from training.data.cohort import Case
from training.data.lessons import TableLessons
from training.data.splits import LEARNING_SHARES, Splits, split_by_person, with_validation
from training.detector.objective import TrustObjective
from training.detector.reading import logits_and_labels, predict
from training.detector.small import SmallConvNeXt
from training.evaluation.metrics import TWO_LEVELS
from training.evaluation.predictions import Prediction
from training.export.bundle import copy_bundle
from training.export.derived import check_free, derive_bundle, weights_file
from training.loop import VALIDATION_LOSS, Groups, fit
from training.progress import is_main_process, note
from training.recipes.schema import QuickRecipe
from training.runs import Outcome, Run, cache_once, lacking, require_columns
from training.shipped import PARTS

_MARGIN = 0.04
"""Of a view's width, on each side: training shifts the view as an error of the gate's would."""
_ADAPTED = "; adapted to a clinic's own grades"


def adaptable(bundle: Bundle) -> list[DetectorSpec]:
    specs = [
        spec
        for spec in bundle.manifest.detectors
        if _part(spec) in PARTS and weights_file(spec.file) in bundle.manifest.files
    ]
    if not specs:
        raise Refusal(
            "nothing_to_adapt",
            f"`quick` starts from the shipped detectors' weights, and {bundle.folder} has none.",
        )
    return specs


def build_quick(
    recipe: QuickRecipe, table: LabelTable, start: Bundle, out: Path, work: Path
) -> Outcome | None:
    """None in all but one process of a distributed run."""
    specs = adaptable(start)
    require_columns(table, [name for spec in specs for name in spec.diseases])
    cache = _cache(table, start, specs, work)
    usable = [case for case in cache.cases if case.image.labels and not case.image.poor]
    splits = _split(usable, table.diseases, recipe.test_share)
    learnable = _learnable(splits, table.diseases)
    run = Run.of(recipe, splits, work, start.manifest.weights_id)
    check_free(out, run.id)
    run.announce()

    adapted, before, after = [], [], []
    for number, spec in enumerate(specs, 1):
        levels = {name: TWO_LEVELS for name in spec.diseases if name in learnable}
        if not levels:
            continue
        cases = [case for case in splits[Split.TRAIN] if levels.keys() & case.image.labels.keys()]
        lessons = TableLessons(cases, cache, spec.file, spec.view, levels, recipe)
        test = replace(lessons, cases=splits[Split.TEST])
        rules = {name: disease.rule for name, disease in spec.diseases.items()}
        network, title = _network(start, spec), f"{_part(spec)}-{number}"
        before.append(predict(network, test, rules))
        better = _adapt(network, lessons, recipe, run, title)
        after.append(predict(network, test, rules) if better else before[-1])
        if better and is_main_process():
            adapted.append(_spec(spec, run.export(title, network, lessons), lessons))
    if not is_main_process():
        return None
    if not adapted:
        note("No detector got better, so the bundle is a copy of the one that it started from.")
        return Outcome(copy_bundle(start, out, start.manifest.validations), _joined(after))
    bundle = derive_bundle(start, adapted, run.folder, run.learnt, out)
    return Outcome(bundle, _joined(after), _joined(before))


def _part(spec: DetectorSpec) -> str:
    return Path(spec.file).stem.partition("-")[0]


def _cache(table: LabelTable, start: Bundle, specs: list[DetectorSpec], work: Path) -> Cache:
    networks = Networks(start, threads=1, device="cpu")
    views = {spec.file: _with_margin(spec) for spec in specs}

    def cut(picture: Picture) -> dict[str, Pixels]:
        try:
            gated = networks.gate(picture)
        except Refusal:
            return {}
        landmarks = working_landmarks(gated.anatomy, picture)
        shown = views.items() if gated.quality.gradable else ()
        return {name: see(view, picture.pixels, landmarks) for name, view in shown}

    cache = cache_once(table, work, cut, (start.manifest.weights_id, views))
    if cache.turned_back:
        note(f"The gate turned back {len(cache.turned_back)} images, which are left out.")
    return cache


def _with_margin(spec: DetectorSpec) -> LandmarkView:
    view = spec.view
    assert isinstance(view, LandmarkView)
    width = view.width + 2 * round(_MARGIN * view.width)
    return replace(view, width=width, span=view.span * width / view.width)


def _split(cases: list[Case], diseases: Sequence[str], test_share: float) -> Splits:
    """Grades made in sight of the machine's answer are no evidence, so none is kept for a test."""
    sighted = {case.person for case in cases if not case.image.blind}
    shares = {split: share * (1 - test_share) for split, share in LEARNING_SHARES.items()}
    blind = split_by_person(
        [case for case in cases if case.person not in sighted],
        diseases,
        shares | {Split.TEST: test_share},
    )
    others = split_by_person([c for c in cases if c.person in sighted], diseases, LEARNING_SHARES)
    return with_validation({split: blind[split] + others[split] for split in Split}, diseases)


def _learnable(splits: Splits, diseases: Sequence[str]) -> list[str]:
    lacks = {name: lacking(splits, [Split.TRAIN, Split.VALIDATION], name) for name in diseases}
    if all(lacks.values()):
        raise Refusal("too_few_labels", " ".join(map(str, lacks.values())))
    for lack in filter(None, lacks.values()):
        note(f"{lack} It keeps its detector.")
    return [name for name, lack in lacks.items() if not lack]


def _network(start: Bundle, spec: DetectorSpec) -> SmallConvNeXt:
    part = PARTS[_part(spec)]
    network = part.network(str(spec.recipe["backbone"]), False, list(part.diseases))
    network.load_state_dict(load_file(start.folder / weights_file(spec.file)))
    return network


def _adapt(
    network: SmallConvNeXt, lessons: TableLessons, recipe: QuickRecipe, run: Run, name: str
) -> bool:
    """Whether any epoch did better than the starting weights on the validation patients."""
    held_out = replace(lessons, cases=run.splits[Split.VALIDATION])

    def validate() -> dict[str, float]:
        """Positives and negatives weigh the same, so that answering `absent` never wins."""
        losses = [
            float(functional.cross_entropy(logits[labels == c], labels[labels == c]))
            for logits, labels in logits_and_labels(network, held_out).values()
            for c in (0, 1)
        ]
        return {VALIDATION_LOSS: fmean(losses)}

    start = validate()[VALIDATION_LOSS]
    torch.manual_seed(recipe.seed)
    # Only the last stage and the heads learn. Nothing here teaches the lesions' head.
    network.requires_grad_(False)
    for layer in (network.trunk[-1], network.norm, network.evidence):
        layer.requires_grad_()
    objective = TrustObjective(network, lessons.ratios, recipe.alpha, recipe.beta)
    heads = [p for n, p in objective.named_parameters() if ".trunk." not in n]
    groups: Groups = [
        {"params": list(network.trunk[-1].parameters())},
        {"params": heads, "lr": recipe.head_learning_rate},
    ]
    capped = replace(lessons, most_batches=recipe.batches_per_epoch)
    folder = run.folder / name
    curves = fit(objective, groups, capped, recipe, folder, validate, patience=recipe.epochs)
    best = min(line[VALIDATION_LOSS] for line in curves)
    verdict = "" if best < start else ", so it keeps its weights"
    note(f"{name}: validation loss {start:.3f} before, and {best:.3f} at best after{verdict}.")
    return best < start


def _spec(old: DetectorSpec, graph: Path, lessons: TableLessons) -> DetectorSpec:
    def adapted(disease: Disease) -> Disease:
        return replace(
            disease, positive_means=disease.positive_means.removesuffix(_ADAPTED) + _ADAPTED
        )

    return DetectorSpec(
        file=graph.name,
        view=old.view,
        diseases={name: adapted(old.diseases[name]) for name in lessons.levels},
        recipe={"backbone": old.recipe["backbone"], **lessons.recipe.model_dump(mode="json")},
    )


def _joined(detectors: list[list[Prediction]]) -> list[Prediction]:
    return [
        Prediction(
            same[0].case,
            {name: label for each in same for name, label in each.labels.items()},
            {name: value for each in same for name, value in each.probabilities.items()},
        )
        for same in zip(*detectors, strict=True)
    ]
