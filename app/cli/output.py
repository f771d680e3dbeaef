"""Screened images on a terminal, as JSON lines, or as CSV."""

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import TypeVar

from pydantic_core import to_json
from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

from app.exchange.spreadsheet import image_header, image_row, write_row
from app.screening.findings import Label, Severity
from app.screening.image import ImageReport, Status
from app.screening.rulebook import Rulebook
from app.screening.scope import NOT_A_DEVICE, limits

T = TypeVar("T")

_STYLES = {Label.ABSENT: "", Label.SUSPICIOUS: "bold yellow", Label.PRESENT: "bold red"}


def with_progress(
    items: Iterable[T], total: int, streaming: bool = False, description: str = "Screening"
) -> Iterator[T]:
    """A bar on standard error, unless results are scrolling up the same terminal."""
    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not sys.stderr.isatty() or (streaming and sys.stdout.isatty()),
    ) as progress:
        yield from progress.track(items, total, description=description)


def show_json(images: Iterable[ImageReport], _rulebook: Rulebook, _site: str) -> None:
    for image in images:
        print(to_json(image).decode(), flush=True)


def show_csv(images: Iterable[ImageReport], rulebook: Rulebook, _site: str) -> None:
    diseases = list(rulebook.diseases)
    write_row(sys.stdout, image_header(diseases))
    for image in images:
        write_row(sys.stdout, image_row(image, diseases))


def show_table(screened: Iterable[ImageReport], rulebook: Rulebook, site: str) -> None:
    images, notes = list(screened), defaultdict(list)
    shared = _shared_folder([image.file for image in images])
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    table.add_column(f"File in {shared}" if shared else "File", overflow="fold")
    for heading in ("Status", *(disease.title for disease in rulebook.diseases.values())):
        table.add_column(heading, overflow="fold")
    for image in images:
        name = image.file.removeprefix(shared)
        status = f"{image.status} (repeat)" if image.duplicate else image.status
        table.add_row(name, status, *(_cell(image, disease) for disease in rulebook.diseases))
        if note := _note(image):
            notes[note].append(name)
    console = Console(
        markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 200
    )
    console.print(table, "")
    for note, names in notes.items():
        console.print(Text.assemble((", ".join(names), "bold"), f"\n{note}\n"))
    counts = Counter(image.status for image in images)
    console.print(", ".join(f"{counts[status]} {status}" for status in Status) + ".\n")
    cameras = {image.camera for image in images if image.quality}
    for name, disease in rulebook.diseases.items():
        console.print(
            f"{disease.title}. Looked at: {disease.looked_at.rstrip('.')}. "
            f"Positive means: {rulebook.positive_means(name, site, cameras).rstrip('.')}.",
            style="dim",
        )
    limited = limits(disease.rule for disease in rulebook.diseases.values())
    console.print(f"{limited} A finding on one image clears no eye. {NOT_A_DEVICE}", style="dim")


def _shared_folder(files: list[str]) -> str:
    folders = (f"{folder}{os.sep}" for folder in PurePath(files[0]).parents)
    return next((folder for folder in folders if all(f.startswith(folder) for f in files)), "")


def _cell(image: ImageReport, disease: str) -> Text:
    if image.findings is None:
        return Text("-", "dim")
    if finding := image.findings.get(disease):
        grade = f", {finding.grade_in_words}" if finding.grade not in (None, Severity.NONE) else ""
        urgent = " (urgent)" if image.urgency and finding.grade is Severity.SEVERE else ""
        words = f"{finding.label} {finding.probability:.2f}{grade}{urgent}"
        return Text(words, _STYLES[finding.label])
    return Text("not assessed", "dim")


def _note(image: ImageReport) -> str | None:
    if image.error:
        return image.error.message
    return image.quality.advice if image.quality else None
