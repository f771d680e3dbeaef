"""The picture in docs/performance.md."""

import statistics
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.endurance import Endurance
from benchmarks.side_by_side import OURS, Speed

_OURS, _OTHERS = "#17607d", "#a9b4ba"


def draw(speeds: dict[str, Speed], run: Endurance, path: Path) -> None:
    figure = Figure((11, 2.9), layout="constrained")
    rate, latency, memory = figure.subplots(1, 3)
    names = [
        name.replace(", ", ",\n") + ("\n(smaller networks)" * (name == OURS)) for name in speeds
    ]
    colours = [_OURS if name == OURS else _OTHERS for name in speeds]
    for axes, title, rounds, style in [
        (rate, "Images a second", [s.images_a_second for s in speeds.values()], "%.1f"),
        (latency, "Median ms, one client", [s.median_ms for s in speeds.values()], "%.0f"),
    ]:
        bars = axes.barh(names, list(map(statistics.median, rounds)), color=colours)
        axes.bar_label(bars, fmt=style, padding=3)
        axes.set(title=title, xmargin=0.15)
        axes.invert_yaxis()
    latency.set_yticks([])
    memory.plot(list(run.megabytes), list(run.megabytes.values()), color=_OURS)
    top = 1.3 * max(run.megabytes.values())
    memory.set(title="Our peak memory, MB", xlabel="images screened", ylim=(0, top))
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
