"""DLIFS's study: each disease on good, mixed and poor images. Needs no torch."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, TypeAlias

from statsmodels.stats.proportion import proportions_ztest

from app.screening.findings import Label
from training.evaluation.metrics import detection
from training.evaluation.predictions import Prediction, answers

Groups: TypeAlias = dict[str, list[Prediction]]


def by_quality(predictions: Sequence[Prediction], labelled: bool) -> Groups:
    """As the gate judged, or as the table says. A rejected file is in no group."""
    known = [p for p in predictions if not p.rejection]
    if labelled:
        known = [replace(p, poor=p.case.image.poor) for p in known if p.case.image.poor is not None]
    return {
        "good": [p for p in known if not p.poor],
        "mixed": known,
        "poor": [p for p in known if p.poor],
    }


def study(groups: Groups, diseases: Sequence[str]) -> dict[str, Any]:
    """The paper's Table 2 and Figure 4, Table 3, and Figure 5."""
    poor = groups["poor"]
    overlap = Counter(
        " + ".join(name for name in diseases if _positive(p.case.image.labels.get(name))) or "none"
        for p in poor
        if p.case.image.labels
    )
    return {
        "images": {name: len(group) for name, group in groups.items()},
        "diseases": {
            disease: {name: _performance(group, disease) for name, group in groups.items()}
            | {"p_value": z_test(*(_ill(groups[name], disease) for name in ("good", "poor")))}
            for disease in diseases
        },
        "overlap": dict(overlap.most_common()),
        "poor_flagged": sum(any(_positive(p.labels.get(d)) for d in diseases) for p in poor),
    }


def z_test(first: tuple[int, int], second: tuple[int, int]) -> float | None:
    """Two-sided, between two counts out of totals. None where it is undefined."""
    counts, totals = zip(first, second, strict=True)
    if not all(totals) or sum(counts) in (0, sum(totals)):
        return None
    return float(proportions_ztest(counts, totals)[1])


def _performance(group: Sequence[Prediction], disease: str) -> dict[str, Any]:
    given, (ill, labelled) = answers(group, disease), _ill(group, disease)
    counts = {"ill": ill, "labelled": labelled, "unanswered": labelled - len(given)}
    return asdict(detection(given)) | counts


def _ill(group: Sequence[Prediction], disease: str) -> tuple[int, int]:
    labels = [label for p in group if (label := p.case.image.labels.get(disease))]
    return sum(map(_positive, labels)), len(labels)


def _positive(label: Label | None) -> bool:
    return label not in (None, Label.ABSENT)
