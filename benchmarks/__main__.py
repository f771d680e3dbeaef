"""python -m benchmarks --data DIR [PART...]"""

from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated

import typer

from app.cli.failures import explained
from benchmarks import doors, endurance, records, side_by_side, viewing
from benchmarks.larger_network import larger_network_rows
from benchmarks.loader import measure_loader
from benchmarks.one_image import one_image
from benchmarks.papers import papers_bundle
from benchmarks.photographs import distinct_photographs, mixed_sizes
from benchmarks.plot import draw
from training.cli.output import markdown
from training.data.public import read_public


class Part(StrEnum):
    IMAGE = auto()
    RIVAL = auto()
    MEMORY = auto()
    DOORS = auto()
    RECORDS = auto()
    VIEWING = auto()
    LOADER = auto()
    LARGER = auto()


def main(
    data: Annotated[Path, typer.Option(help="The folder of public sets.")],
    parts: Annotated[list[Part] | None, typer.Argument(help="By default, all.")] = None,
    work: Annotated[Path, typer.Option(help="For files, on the disk to time.")] = Path(
        "runs/bench"
    ),
    plot: Path = Path("docs/performance.png"),
) -> None:
    """Print each part's table. With both `rival` and `memory`, draw the plot too."""
    with explained():
        read_public(data, work)
    chosen = parts or list(Part)
    photographs = distinct_photographs(data, work / "photographs", side_by_side.PHOTOGRAPHS)
    speeds = run = None
    if Part.IMAGE in chosen:
        _show(one_image(photographs, papers_bundle(work / "papers", photographs)))
    if Part.RIVAL in chosen:
        papers = papers_bundle(work / "papers", photographs)
        tried = side_by_side.tune_rival(papers, photographs)
        _show(side_by_side.tuning_rows(tried))
        speeds = side_by_side.side_by_side(papers, photographs, tried, work)
        _show(side_by_side.speed_rows(speeds))
    if Part.MEMORY in chosen:
        run = endurance.endure(mixed_sizes(data), 2000, work)
        _show(endurance.endurance_rows(run))
    if Part.DOORS in chosen:
        small = min((data / "hrf").rglob("*.jpg"))
        _show(doors.format_rows(small, data / "optos" / "full" / "1640.jpg", work))
        _show(doors.reading_rows(photographs, work))
        _show(doors.command_rows(photographs, work))
    if Part.RECORDS in chosen:
        _show(records.record_rows(records.measure(work)))
    if Part.VIEWING in chosen:
        _show(viewing.viewing_rows(data / "optos" / "full" / "1640.jpg", work))
    if Part.LOADER in chosen:
        # Not its memory, which inherits this process's peak: `benchmarks.loader` gives that.
        figures = measure_loader(data)
        rates = [[step, f"{figures[f'{step}_per_second']:.0f}"] for step in ("decoded", "loaded")]
        _show([["the training loader", "full-size images a second"], *rates])
    if Part.LARGER in chosen:
        _show(larger_network_rows(data, work))
    if speeds and run:
        draw(speeds, run, plot)


def _show(rows: list[list[str]]) -> None:
    print(markdown(rows), flush=True)


if __name__ == "__main__":
    typer.run(main)
