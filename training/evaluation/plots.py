"""Plots, each drawn on axes that the caller lays out."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score, roc_curve

from app.screening.findings import Label
from training.evaluation.metrics import Answer, confusion, levels, ranking

_MARGINS = (-0.03, 1.03)


def panels(count: int) -> tuple[Figure, list[Axes]]:
    figure = Figure((3.5 * count, 3.4), dpi=130, layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def roc_figure(curves: Mapping[str, Mapping[str, Sequence[Answer]]]) -> Figure:
    """A panel for each title, and in it a curve for each name."""
    figure, row = panels(len(curves))
    for axes, (title, named) in zip(row, curves.items(), strict=True):
        plot_roc(axes, named, title)
    return figure


def plot_roc(axes: Axes, curves: Mapping[str, Sequence[Answer]], title: str = "ROC") -> None:
    """The dot on a curve is the threshold in use."""
    _unit_square(axes, title, "1 − specificity", "Sensitivity")
    for name, answers in curves.items():
        positive, probabilities = ranking(answers)
        if len(set(positive)) < 2:
            continue
        label = f"{name} AUC {roc_auc_score(positive, probabilities):.3f}".strip()
        (line,) = axes.plot(*roc_curve(positive, probabilities)[:2], label=label)
        ill = np.array([a.truth is not Label.ABSENT for a in answers])
        flagged = np.array([a.said is not Label.ABSENT for a in answers])
        axes.plot(flagged[~ill].mean(), flagged[ill].mean(), "o", color=line.get_color())
        axes.legend(loc="lower right", frameon=False)


def plot_calibration(axes: Axes, answers: Sequence[Answer]) -> None:
    _unit_square(axes, "Calibration", "Probability given", "Share that is positive")
    positive, probabilities = ranking(answers)
    if len(set(positive)) == 2:
        observed, given = calibration_curve(positive, np.clip(probabilities, 0, 1), n_bins=5)
        axes.plot(given, observed, "o-")


def plot_confusion(axes: Axes, disease: str, answers: Sequence[Answer]) -> None:
    counts, names = np.array(confusion(disease, answers)), levels(disease, answers)
    axes.imshow(counts, cmap="Blues", vmin=0, vmax=2 * max(1, counts.max()))
    for (row, column), count in np.ndenumerate(counts):
        axes.text(column, row, str(count), ha="center", va="center")
    axes.set_xticks(range(len(names)), names)
    axes.set_yticks(range(len(names)), names, rotation=90, va="center")
    axes.set(title="Confusion", xlabel="Reported", ylabel="Graded")


def _unit_square(axes: Axes, title: str, across: str, up: str) -> None:
    axes.plot([0, 1], [0, 1], ":", color="0.7")
    axes.set(xlim=_MARGINS, ylim=_MARGINS, xlabel=across, ylabel=up, aspect="equal")
    axes.set_title(title, parse_math=False)
