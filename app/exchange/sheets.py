"""A table as people save it: CSV with any usual separator, TSV or xlsx, under any title rows."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from io import BytesIO, StringIO
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias
from zipfile import BadZipFile, ZipFile

from app.screening.refusal import Refusal

if TYPE_CHECKING:
    from openpyxl.cell import Cell, MergedCell
    from openpyxl.worksheet.worksheet import Worksheet

MAX_BYTES = 64 * 2**20
"""Of a text file, or of a workbook once unpacked."""
_SEPARATORS = ",;\t|"
_TITLE_ROWS = 30
_SHOWN = 25
_END = "\uffff"
_GUARDED_FORMULA = re.compile(r"""(^|;)'(?=[ "]*[=+\-@])""")
"""The apostrophe that `spreadsheet.as_text` adds."""

_Grid: TypeAlias = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Row:
    number: int
    """As a spreadsheet shows it."""
    cells: dict[str, str]


@dataclass(frozen=True)
class Sheet:
    columns: tuple[str, ...]
    rows: tuple[Row, ...]


def column_name(heading: str) -> str:
    """`Macular Edema` and `macular-edema` are both `macular_edema`."""
    return re.sub(r"[\W_]+", "_", heading.casefold()).strip("_")


def read_sheet(path: Path, key: str, is_header: Callable[[list[str]], bool] | None = None) -> Sheet:
    """The rows under the first row that has the column `key`, or of which `is_header` says so."""
    found = []
    for grid in _grids(path):
        # Under the wrong separator, quotes need not pair up.
        with suppress(Refusal):
            for number, cells in islice((row for row in grid if any(row[1])), _TITLE_ROWS):
                columns = list(map(column_name, cells))
                if is_header(columns) if is_header else key in columns:
                    found.append((number, columns, grid))
                    break
    if not found:
        raise Refusal("missing_column", f"{path.name} has no header row with the column {key!r}.")
    if len(found) > 1 and _is_workbook(path):
        raise Refusal(
            "several_sheets",
            f"{path.name} has {len(found)} sheets with the column {key!r}. Keep one, or join them.",
        )
    number, columns, grid = max(found, key=lambda header: len(header[1]))
    named = tuple(filter(None, columns))
    require_distinct(path, named)
    return Sheet(named, tuple(_rows(path, columns, grid)))


def require_distinct(path: Path, columns: Iterable[str]) -> None:
    if repeated := [repr(name) for name, count in Counter(columns).items() if count > 1]:
        raise Refusal("invalid_table", f"In {path.name}, two columns mean {', '.join(repeated)}.")


def row_faults(path: Path, faults: Iterable[tuple[int, str]]) -> Refusal:
    """One refusal for all of a table's faults, so that they can be fixed in one go."""
    lines = [f"  row {number}: {fault}" for number, fault in sorted(set(faults))]
    more = [f"  and {len(lines) - _SHOWN} more"] if len(lines) > _SHOWN else []
    return Refusal("invalid_table", "\n".join([f"Correct {path.name}:", *lines[:_SHOWN], *more]))


def _rows(path: Path, columns: list[str], grid: _Grid) -> Iterator[Row]:
    for number, cells in grid:
        if any(cells[len(columns) :]) and not _is_workbook(path):
            fault = "it has more cells than the header. Put quotes around text with a separator"
            raise row_faults(path, [(number, fault)])
        padded = zip(columns, [*cells, *[""] * len(columns)], strict=False)
        row = {name: _GUARDED_FORMULA.sub(r"\1", cell) for name, cell in padded if name}
        # Files that were joined repeat their header.
        if any(row.values()) and any(column_name(cell) != name for name, cell in row.items()):
            yield Row(number, row)


def _is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


def _grids(path: Path) -> list[_Grid]:
    """Each way to read the file: a workbook's sheets, or text under each separator."""
    _check_size(path, path.stat().st_size)
    if _is_workbook(path):
        return [_sheet_grid(sheet) for sheet in _worksheets(path)]
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise Refusal(
            "unreadable_table", f'{path.name} is not UTF-8 text. Save it as "CSV UTF-8" or xlsx.'
        ) from None
    return [_text_grid(path, text, separator) for separator in _SEPARATORS]


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise Refusal("table_too_large", f"{path.name} holds more than {MAX_BYTES >> 20} MB.")


def _text_grid(path: Path, text: str, separator: str) -> _Grid:
    # The reader takes an unclosed quote to the end of the text, where it swallows this mark.
    lines = StringIO(f"{text}\n{_END}")
    number = 0
    with suppress(csv.Error):
        for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            if cells == [_END]:
                return
            if cells and cells[-1].endswith(_END):
                break
            number += 1
            yield number, [cell.strip() for cell in cells]
    raise row_faults(path, [(number + 1, "a stray quote is never closed")])


def _worksheets(path: Path) -> list["Worksheet"]:
    from openpyxl import load_workbook

    content = BytesIO(path.read_bytes())
    try:
        _check_size(path, sum(part.file_size for part in ZipFile(content).infolist()))
        sheets = load_workbook(content, data_only=True).worksheets
    except (BadZipFile, KeyError, ValueError, SyntaxError):
        raise Refusal(
            "unreadable_table", f"{path.name} is damaged or locked. Save it again, as xlsx or CSV."
        ) from None
    return [sheet for sheet in sheets if sheet.sheet_state == "visible"]


def _sheet_grid(sheet: "Worksheet") -> _Grid:
    # A cell that is merged downwards, as a patient's is over their images, holds for each row.
    tops = {
        (row, area.min_col): sheet.cell(area.min_row, area.min_col)
        for area in sheet.merged_cells.ranges
        for row in range(area.min_row, area.max_row + 1)
    }
    for number, cells in enumerate(sheet.iter_rows(), 1):
        yield number, [_shown(tops.get((number, n), cell)) for n, cell in enumerate(cells, 1)]


def _shown(cell: "Cell | MergedCell") -> str:
    value = cell.value
    if isinstance(value, date):
        return value.isoformat()
    if type(value) in (int, float) and float(str(value)).is_integer():
        # The format 00000 is how a spreadsheet keeps an id's leading zeros.
        width = len(cell.number_format) if set(cell.number_format) == {"0"} else 0
        return str(value).removesuffix(".0").zfill(width)
    return "" if value is None else str(value).strip()
