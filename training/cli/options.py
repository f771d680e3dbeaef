"""What the commands share: options for tables and bundles, and how they fail."""

from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from app.cli.failures import explained, load_settings
from app.exchange.coding import Coding
from app.exchange.labels import LabelTable, read_labels
from app.inference.bundle import SHIPPED, Bundle
from app.pipeline.examiner import Examiner
from app.screening.refusal import Refusal
from training.progress import note

_of_table = partial(typer.Option, rich_help_panel="Reading the table")
_COLUMN = "Rename a column: DR=diabetic_retinopathy"
_MAP = "Explain values: glaucoma:0=absent,1=suspicious,2=present"
Labels = Annotated[Path, typer.Argument(help="The label table: CSV, TSV or xlsx.")]
Images = Annotated[Path | None, _of_table(help="The images' folder, if not the table's.")]
Columns = Annotated[list[str] | None, _of_table("--column", help=_COLUMN)]
Values = Annotated[list[str] | None, _of_table("--map", help=_MAP)]
Models = Annotated[
    Path | None, typer.Option(help="The bundle. By default RETINA_MODELS, or else the shipped one.")
]
Changes = Annotated[list[str] | None, typer.Option("--set", help="Change the recipe: key=value.")]
Work = Annotated[Path, typer.Option(help="Where to keep decoded images, checkpoints and curves.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Site = Annotated[str, typer.Option(help="Use this site's thresholds.")]


def _picture(path: Path | None) -> Path | None:
    if path and (path.suffix.lower() not in (".png", ".pdf", ".svg") or not path.parent.is_dir()):
        raise typer.BadParameter("It must end in .png, .pdf or .svg, in a folder that exists.")
    return path


Plot = Annotated[
    Path | None, typer.Option(help="Draw ROC curves to this PNG, PDF or SVG.", callback=_picture)
]


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """As `explained`, and names the extra to install when one of its packages is missing."""
    with explained():
        try:
            yield
        except ModuleNotFoundError as error:
            raise Refusal(
                "missing_extra",
                f"This command needs {error.name}, which is not installed. In the project's "
                f"folder, run: .venv/bin/pip install -c constraints.txt -e '.[{extra}]'",
            ) from None


def read_table(
    path: Path,
    diseases: Collection[str],
    images: Path | None,
    columns: list[str] | None,
    values: list[str] | None,
    extra: Collection[str] = (),
    need_files: bool = True,
) -> LabelTable:
    coding = Coding.parse(columns or (), values or ())
    table = read_labels(path, diseases, coding, images, need_files=need_files, extra=extra)
    for line in table.notes:
        note(line)
    return table


def open_bundle(models: Path | None) -> Bundle:
    return Bundle.open(models or load_settings().models or SHIPPED)


def say_written(bundle: Bundle) -> None:
    print(f"Wrote bundle {bundle.id}. Serve it with RETINA_MODELS={bundle.folder}")


def open_examiner(models: Path | None) -> closing[Examiner]:
    settings = load_settings()
    return closing(Examiner(settings.model_copy(update={"models": models or settings.models})))
