"""From the path in a table's cell, perhaps written on another computer, to a file."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path, PurePosixPath, PureWindowsPath

from app.exchange.sheets import Row

_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".dcm")


def portable(written: str) -> str:
    return PurePosixPath(unicodedata.normalize("NFC", written).replace("\\", "/")).as_posix()


class ImageFolder:
    """Finds a table's images in any letter case, and with or without their extensions.

    Another computer's absolute path is matched by its tail. The head that is dropped must be the
    same for the whole table, since a folder that tells rows apart may tell patients apart.
    """

    def __init__(self, folder: Path, rows: Sequence[Row]) -> None:
        self.folder = folder
        self._listing = cache(_listing)
        images = [portable(row.cells["image"]) for row in rows]
        self._foreign = {i for i in images if PureWindowsPath(i).root and not Path(i).is_file()}
        folders = [PurePosixPath(_folded(image)).parts[:-1] for image in self._foreign]
        ids = {_folded(row.cells.get(name, "")) for row in rows for name in ("patient", "eye")}
        levels = map(set, zip(*folders, strict=False))
        most = len(list(takewhile(lambda names: len(names) == 1 and not names & ids, levels)))
        self._claimed = {self._within(i, 0) for i in images if i not in self._foreign}
        self._dropped = next(
            (n for n in range(1, most + 1) if any(self._within(i, n) for i in self._foreign)), 0
        )

    def find(self, image: str) -> Path | None:
        if image not in self._foreign:
            return self._within(image, 0)
        found = self._within(image, self._dropped)
        return None if self._dropped and found in self._claimed else found

    def _within(self, image: str, dropped: int) -> Path | None:
        parts = PurePosixPath(image).parts[dropped:]
        path = self.folder
        if path.joinpath(*parts).is_file():
            return path.joinpath(*parts)
        for part in parts:
            matches = self._listing(path).get(_folded(part), [])
            path = matches[0] if len(matches) == 1 else path / part
        return path if path.is_file() else None


def _listing(folder: Path) -> dict[str, list[Path]]:
    names: dict[str, list[Path]] = {}
    stems: dict[str, list[Path]] = {}
    for entry in folder.iterdir() if folder.is_dir() else ():
        names.setdefault(_folded(entry.name), []).append(entry)
        if entry.suffix.lower() in _SUFFIXES:
            stems.setdefault(_folded(entry.stem), []).append(entry)
    return stems | names


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
