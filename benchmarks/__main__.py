"""python -m benchmarks --data DIR [PART...]"""

from enum import StrEnum, auto
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from app.cli.failures import explained
from benchmarks import doors, endurance, records, side_by_side, viewing
from benchmarks.larger_network import larger_network_rows
from benchmarks.loader import measure_loader
from benchmarks.one_image import one_image
from benchmarks.papers import papers_bundle
from benchmarks.photographs import as_dicom, distinct_photographs, mixed_sizes
from benchmarks.plot import draw
from benchmarks.server_cpu import cpu_rows
from benchmarks.servers import forget_settings
from benchmarks.side_by_side import Rounds
from benchmarks.stores import store_rows
from training.cli.output import markdown
from training.data.public import read_public

_ROUNDS = Rounds(1, 8, 2), Rounds(3, 24, 5), Rounds(3, 8, 3)
"""For tuning the rival, for JPEG, and for lossless DICOM."""
_TINY = Rounds(1, 1, 1), Rounds(1, 2, 1), Rounds(1, 1, 1, warm_up=1)


class Part(StrEnum):
    IMAGE = auto()
    RIVAL = auto()
    MEMORY = auto()
    DOORS = auto()
    CPU = auto()
    STORES = auto()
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
    images: Annotated[int, typer.Option(help="How many the memory part sends.")] = 2000,
    tiny: Annotated[
        bool, typer.Option(help="Only see that it runs: the figures are void.")
    ] = False,
) -> None:
    """Print each part's table. With both `rival` and `memory`, draw the plot too."""
    forget_settings()
    work.mkdir(parents=True, exist_ok=True)
    with explained():
        read_public(data, work)
    chosen = parts or list(Part)
    tuning, of_jpeg, of_dicom = _TINY if tiny else _ROUNDS
    photographs = distinct_photographs(data, work / "photographs", of_jpeg.files)
    dicoms = partial(as_dicom, photographs[: of_dicom.files], work / "dicoms")
    speeds = run = None
    if Part.IMAGE in chosen:
        _show(one_image(photographs, papers_bundle(work / "papers", photographs)))
    if Part.RIVAL in chosen:
        papers = papers_bundle(work / "papers", photographs)
        tried = side_by_side.tune_rival(papers, photographs, tuning)
        _show(side_by_side.tuning_rows(tried))
        loads = (photographs, of_jpeg), (dicoms(), of_dicom)
        speeds, lossless = side_by_side.side_by_side(papers, loads, tried, work)
        _show(side_by_side.speed_rows("JPEG", speeds))
        _show(side_by_side.speed_rows("lossless DICOM", lossless))
    if Part.MEMORY in chosen:
        files = mixed_sizes(data)[: 3 if tiny else None]
        run = endurance.endure(files, 6 if tiny else images, work)
        _show(endurance.endurance_rows(run))
    if Part.DOORS in chosen:
        small = min((data / "hrf").rglob("*.jpg"))
        large = small if tiny else data / "optos" / "full" / "1640.jpg"
        _show(doors.format_rows(small, large, 1 if tiny else 3, work))
        _show(doors.reading_rows(photographs, work))
        _show(doors.command_rows(photographs, work))
    if Part.CPU in chosen:
        _show(cpu_rows(photographs[:50], dicoms()[:14], work))
    if Part.STORES in chosen:
        _show(store_rows(photographs, of_jpeg, work))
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
    if speeds and run and not tiny:
        draw(speeds, run, plot)


def _show(rows: list[list[str]]) -> None:
    print(markdown(rows), flush=True)


if __name__ == "__main__":
    typer.run(main)
