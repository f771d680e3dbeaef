"""From the path in a table's cell, perhaps written on another computer, to a file."""

import unicodedata
from functools import cache
from pathlib import Path, PurePosixPath, PureWindowsPath


def portable(written: str) -> str:
    return PurePosixPath(unicodedata.normalize("NFC", written).replace("\\", "/")).as_posix()


class ImageFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._listing = cache(_listing)

    def find(self, image: str) -> Path | None:
        """Another computer's absolute path is matched by its longest tail that exists here."""
        if (self.folder / image).is_file():
            return self.folder / image
        parts = PurePosixPath(image).parts
        starts = range(1, len(parts)) if PureWindowsPath(image).root else [0]
        return next(filter(None, (self._in_any_case(parts[start:]) for start in starts)), None)

    def _in_any_case(self, parts: tuple[str, ...]) -> Path | None:
        path = self.folder
        for part in parts:
            matches = self._listing(path).get(_folded(part), [])
            path = matches[0] if len(matches) == 1 else path / part
        return path if path.is_file() else None


def _listing(folder: Path) -> dict[str, list[Path]]:
    entries: dict[str, list[Path]] = {}
    for entry in folder.iterdir() if folder.is_dir() else ():
        entries.setdefault(_folded(entry.name), []).append(entry)
    return entries


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
