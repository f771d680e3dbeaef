"""Who goes into which split. No person spans two, unless the table's `split` column says so."""

import hashlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias, TypeVar

from app.exchange.coding import Split
from training.data.cohort import Case
from training.recipes.schema import Recipe

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
Shares: TypeAlias = Mapping[Split, float]
Splits: TypeAlias = dict[Split, list[Case]]

TRUST_SHARES = {Split.TRAIN: 0.8, Split.VALIDATION: 0.1, Split.TEST: 0.1}
UNCLEAR_SHARES = {Split.VALIDATION: 2 / 3, Split.TEST: 1 / 3}
LEARNING_SHARES = {Split.TRAIN: 0.8, Split.VALIDATION: 0.2}


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def split_cases(recipe: Recipe, cases: Sequence[Case], diseases: Sequence[str]) -> Splits:
    if recipe.kind == "trustdetector":
        return trust_split(cases, diseases, recipe.split_by == "patient", recipe.train_on_unclear)
    # Grades made in sight of the machine's answer are no evidence, so none is kept for a test.
    sighted = {case.person for case in cases if not case.image.blind}
    test, validation = recipe.test_share, recipe.validation_share
    shares = {Split.TRAIN: 1 - validation - test, Split.VALIDATION: validation, Split.TEST: test}
    blind = split_by_person([c for c in cases if c.person not in sighted], diseases, shares)
    others = split_by_person([c for c in cases if c.person in sighted], diseases, LEARNING_SHARES)
    return with_validation({split: blind[split] + others[split] for split in Split}, diseases)


def trust_split(
    cases: Sequence[Case],
    diseases: Sequence[str],
    by_patient: bool = True,
    train_on_unclear: bool = False,
) -> Splits:
    """TrustDetector's: strata of labels and image count, and no unclear label in training."""
    units = grouped(cases, lambda case: case.person if by_patient else case.image.eye)
    unclear = {
        name
        for name, unit in units.items()
        if not train_on_unclear
        and any(disease not in case.image.labels for case in unit for disease in diseases)
    }
    clear = {name: unit for name, unit in units.items() if name not in unclear}
    return _splits(
        units,
        deal(clear, diseases, TRUST_SHARES)
        | deal({name: units[name] for name in unclear}, diseases, UNCLEAR_SHARES),
    )


def split_by_person(cases: Sequence[Case], diseases: Sequence[str], shares: Shares) -> Splits:
    units = grouped(cases, lambda case: case.person)
    return _splits(units, deal(units, diseases, shares))


def with_validation(splits: Splits, diseases: Sequence[str]) -> Splits:
    """A table may name only `train` and `test`. Some training patients then validate."""
    if splits[Split.VALIDATION]:
        return splits
    free = [replace(case, image=replace(case.image, split=None)) for case in splits[Split.TRAIN]]
    return split_by_person(free, diseases, LEARNING_SHARES) | {Split.TEST: splits[Split.TEST]}


def deal(
    units: Mapping[str, list[Case]], diseases: Sequence[str], shares: Shares
) -> dict[str, Split]:
    """Stratum after stratum, give each unit to the split that is furthest behind its share.

    The order within a stratum is random, but fixed by the ids: sorting a table changes nothing.
    """

    def place(name: str) -> tuple[object, ...]:
        images = [case.image for case in units[name]]
        labels = [sorted({image.labels.get(d, "") for image in images}) for d in diseases]
        poor = any(image.poor for image in images)
        return labels, poor, len(images), hashlib.sha256(name.encode()).digest()

    dealt: dict[str, Split] = {}
    counts = Counter[Split]()
    free = (name for name, unit in units.items() if not any(case.image.split for case in unit))
    for number, name in enumerate(sorted(free, key=place), 1):
        dealt[name] = max(shares, key=lambda split: number * shares[split] - counts[split])
        counts[dealt[name]] += 1
    return dealt


def _splits(units: Mapping[str, list[Case]], dealt: Mapping[str, Split]) -> Splits:
    splits: Splits = {split: [] for split in Split}
    for name, unit in units.items():
        usual = dealt.get(name) or next(case.image.split for case in unit if case.image.split)
        for case in unit:
            splits[case.image.split or usual].append(case)
    return splits
