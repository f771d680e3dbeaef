"""From a recipe and a table to runs: who is in which split, and what can be learnt."""

from dataclasses import replace
from pathlib import Path

from app.exchange.coding import Split
from app.exchange.labels import LabelTable
from app.inference.bundle import Bundle
from app.screening.refusal import Refusal
from training.data.cache import Cache
from training.data.cohort import Case
from training.data.sampling import Sampler
from training.data.splits import split_cases
from training.data.targets import TWO_LEVELS, levels_among
from training.progress import note
from training.recipes.schema import Recipe, heads
from training.train.adapting import Adaptation
from training.train.loop import processes
from training.train.runs import Run

_UNCLEAR = (
    " The paper keeps every eye with an unknown label out of training: "
    "to train on the labels that it does have, add --set train_on_unclear=true."
)


def plan(recipe: Recipe, table: LabelTable, work: Path, start: Bundle | None = None) -> list[Run]:
    """The gate of `start` finds the landmarks that the table does not give."""
    _check_columns(recipe, table)
    cache, sections = Cache(work), recipe.networks.values()
    asked = any(section.needs_landmarks for section in sections)
    # One process of each machine decodes, and the others then find the cache full.
    with processes().local_main_process_first():
        cases = cache.survey(table, start if asked else None)
    used = {c.fingerprint for s in sections for p in s.passes() for c in Sampler(cases, p).cases}
    splits = split_cases(recipe, [c for c in cases if c.fingerprint in used], table.diseases)
    _explain(table, cases, [case for case in cases if case.fingerprint not in used])
    people = [{case.person for case in own} for own in splits.values()]
    if shared := sum(map(len, people)) - len(set().union(*people)):
        note(f"{shared} patients are in more than one split, which flatters the scores.")

    runs, lacks, starts = [], [], Adaptation(start).starts if start else {}
    for name, section in recipe.networks.items():
        weights = starts.get(name) if section.start_from_bundle else None
        weights = weights if weights and weights.backbone == section.backbone else None
        run, lacking = _learnable(Run(name, section, splits, cache, weights), table)
        runs += [run] if run else []
        lacks += lacking
    if not runs:
        unclear = any(0 < len(case.image.labels) < len(table.diseases) for case in cases)
        hint = unclear and recipe.kind == "trustdetector" and not recipe.train_on_unclear
        raise Refusal("too_few_labels", " ".join(lacks) + _UNCLEAR * hint)
    for lack in lacks:
        note(f"{lack} It keeps its detector, if it has one.")
    return runs


def _check_columns(recipe: Recipe, table: LabelTable) -> None:
    wanted = [name for each in recipe.networks.values() for name in each.diseases or ["quality"]]
    finds = any(section.model == "gate" for section in recipe.networks.values())
    if not (finds or set(wanted) & {*table.columns, *table.diseases}):
        raise Refusal(
            "missing_column",
            f"This recipe learns from {' or '.join(wanted)}, and {table.path.name} has "
            f"{', '.join(table.columns)}. Rename yours with --column YOURS={[*wanted, 'ours'][0]}.",
        )
    if not {"patient", "eye"} & set(table.columns):
        note(
            f"{table.path.name} has neither `patient` nor `eye`, so it cannot be split safely: one "
            "person's images may both train and test, which flatters the scores. "
            "Add either column, or name yours with --column YOURS=patient."
        )


def _explain(table: LabelTable, cases: list[Case], unused: list[Case]) -> None:
    marked = sum(bool(case.image.poor) for case in unused)
    counts = {
        "are identical to others, and count once": len(table.images) - len(cases),
        "are marked poor, and are left out": marked,
        "were turned back by the gate, and are left out": sum(c.poor for c in unused) - marked,
    }
    for what, count in counts.items():
        if count:
            note(f"{count} images {what}.")


def _learnable(run: Run, table: LabelTable) -> tuple[Run | None, list[str]]:
    """The run with only the outputs that the table can teach, and why it cannot the others."""
    recipe = run.recipe
    if recipe.model == "gate":
        return run, []
    splits = [Split.TRAIN, *[Split.VALIDATION] * bool(recipe.patience or recipe.calibrate)]
    lacks: dict[str, str] = {}
    for split in splits:
        for head, labels in zip(heads(recipe.outputs), run.examples(split).labels.T, strict=True):
            # With one class alone, a network would always give it.
            if not all(counts := (int((labels > 0).sum()), int((labels == 0).sum()))):
                has = f"The {split} split has {counts[0]} positive and {counts[1]} negative images"
                lacks.setdefault(head, f"{has} for {head}, and needs both.")
    if recipe.is_gate:
        return None if lacks else run, list(lacks.values())
    diseases = {name: output for name, output in recipe.diseases.items() if name not in lacks}
    for name, output in diseases.items():
        levels = levels_among(name, (image.labels.get(name) for image in table.images))
        if lack := next((why for head, why in lacks.items() if head.startswith(f"{name}.")), None):
            note(f"{lack} So {name} is learnt without grades, and the bundle will give none.")
            diseases[name] = output.model_copy(update={"kind": "binary"})
        elif not output.kind and recipe.model == "trustdetector" and levels != TWO_LEVELS:
            diseases[name] = output.model_copy(update={"kind": "three_class"})
    told = [lacks[name] for name in recipe.diseases if name in lacks and name in table.diseases]
    narrowed = recipe.model_copy(update={"diseases": diseases})
    return replace(run, recipe=narrowed) if diseases else None, told
