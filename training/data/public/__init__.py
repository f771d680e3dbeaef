"""A reader for each public set, from its own layout to the rows of a label table.

The CSV files here are model-labelled. docs/shipped-models.md gives the method.
"""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path

from app.exchange.labels import LabelTable, read_labels
from app.exchange.spreadsheet import write_row
from app.screening.findings import EDEMA, GLAUCOMA, OTHER_ABNORMALITY, RETINOPATHY
from app.screening.refusal import Refusal
from training.data.public import odir, optos, small_sets, tvhl
from training.data.public.rows import Row, rows_of
from training.progress import note

READERS: dict[str, Callable[[Path], Iterable[Row]]] = {
    "odir": odir.read,
    "tvhl": tvhl.read,
    "optos": optos.read,
    "idrid": small_sets.idrid,
    "hygd": small_sets.hygd,
    "kim": small_sets.kim,
    "acrima": small_sets.acrima,
    "hrf": small_sets.hrf,
}


def prepare(name: str, folder: Path, out: Path) -> int:
    """Write the table of one set, or of `all` that have a folder in `folder`. Gives its length."""
    if name not in (*READERS, "all"):
        raise Refusal("unknown_set", f"No set {name!r}. Give all, or one of: {', '.join(READERS)}.")
    folders = {each: folder / each for each in READERS} if name == "all" else {name: folder}
    missing = [each for each, path in folders.items() if not path.is_dir()]
    rows = [r for s, path in folders.items() if s not in missing for r in _read(s, path.absolute())]
    if not rows:
        raise Refusal(
            "missing_data",
            f"{folder} holds no image of {', '.join(folders)}. docs/training.md gives the layouts.",
        )
    if missing:
        note(f"{folder} lacks the sets {', '.join(missing)}, which are left out.")
    columns = list(dict.fromkeys(column for row in rows for column in row))
    out.parent.mkdir(parents=True, exist_ok=True)
    with out.open("w", newline="", encoding="utf-8-sig") as file:
        for cells in [columns, *([row.get(column, "") for column in columns] for row in rows)]:
            write_row(file, cells)
    return len(rows)


def table_of(data: Path, work: Path) -> Path:
    """`data` is a label table, or a folder of public sets."""
    if not data.is_dir():
        return data
    prepare("all", data, out := work / "public.csv")
    return out


def read_public(data: Path, work: Path) -> LabelTable:
    return read_labels(table_of(data, work), [EDEMA, RETINOPATHY, GLAUCOMA, OTHER_ABNORMALITY])


def _read(name: str, folder: Path) -> list[Row]:
    """A patient who has another's file may be that person, and is left out. Tests go first."""
    marks = {row.pop("image"): row for row in rows_of(Path(__file__).with_name("marks.csv"))}
    try:
        rows = [row for row in READERS[name](folder) if (folder / row["image"]).is_file()]
    except (KeyError, ValueError) as error:
        raise Refusal("missing_data", f"{folder} is not laid out as {name} is: {error}.") from None
    owners: dict[bytes, str] = {}
    doubles = set()
    for row in sorted(rows, key=lambda row: row["split"] != "test"):
        path = folder / row["image"]
        row |= {key: value for key, value in marks.get(f"{name}/{path.name}", {}).items() if value}
        row |= {key: f"{name}-{row.get(key) or path.stem}" for key in ("patient", "eye")}
        row |= {"set": name, "image": str(path)}
        digest = hashlib.sha256(path.read_bytes()).digest()
        if owners.setdefault(digest, row["eye"]) != row["eye"]:
            doubles.add(row["patient"])
    return [row for row in rows if row["patient"] not in doubles]
