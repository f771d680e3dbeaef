"""What the photographer sees of a watched folder."""

from datetime import datetime
from pathlib import Path

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from app.pipeline.submission import Receipt, printable
from app.screening.consensus import other_side
from app.watch.watcher import NotSent, Sent

_INDENT = len("00:00:00 REFUSED ")


class Verdicts:
    def __init__(self) -> None:
        self.refused = 0
        self._console = Console(markup=False, emoji=False, highlight=False)
        self._told: set[NotSent] = set()
        self._folder_is_there = True

    def begin(self, folder: Path, url: str) -> None:
        self._console.print(
            f"Sending the exports in {folder} to {url}. Press Ctrl+C to stop.", soft_wrap=True
        )

    def see_folder(self, is_there: bool) -> None:
        if self._folder_is_there and not is_there:
            self._line("WAITING", "yellow", "The folder is gone. Is its drive connected?")
        self._folder_is_there = is_there

    def show(self, outcome: Sent | NotSent) -> None:
        name = str(outcome.file)
        if isinstance(outcome, Sent):
            self._told.clear()
            self._verdict(name, outcome.receipt)
        elif not outcome.waiting:
            self.refused += 1
            self._line("REFUSED", "red", name, outcome.reason)
        elif outcome not in self._told:
            self._told.add(outcome)
            self._line(
                "WAITING", "yellow", name, outcome.reason, "It will be sent again by itself."
            )

    def _verdict(self, name: str, receipt: Receipt) -> None:
        [image], notes = receipt.images, []
        good = bool(image.quality and image.quality.gradable)
        word, colour = ("GOOD", "green") if good else ("RETAKE", "red")
        if image.error:
            notes.append(image.error.message)
        if image.quality and image.quality.advice and not good:
            notes.append(image.quality.advice)
        for report in receipt.eyes:
            if shown := other_side(image.anatomy, report.laterality):
                word, colour = "CHECK", "yellow"
                notes.append(f"This looks like a {shown} eye, but was sent as {report.laterality}.")
            visit = report.visit
            notes.append(
                f"{report.eye_id}, {visit.date}: {visit.gradable} of {visit.images} gradable."
            )
        self._line(word, colour, f"{name} (sent before)" if image.duplicate else name, *notes)

    def _line(self, word: str, colour: str, subject: str, *notes: str) -> None:
        heading = (
            f"{datetime.now():%H:%M:%S} ",
            (f"{word:<8}", f"bold {colour}"),
            printable(subject),
        )
        self._console.print(Text.assemble(*heading), soft_wrap=True)
        for note in notes:
            self._console.print(Padding.indent(printable(note), _INDENT))
