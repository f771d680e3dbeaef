"""Finding files. The station's side uses this too, so it loads no model runtime."""

import os
from collections.abc import Iterable
from pathlib import Path

_CLUTTER = ("thumbs.db", "desktop.ini")


def list_files(paths: Iterable[Path], *, closed_folders: bool = False) -> list[Path]:
    """Each file named, and all in each folder named but what a file browser hides.

    With `closed_folders`, also each link or folder that was not entered, so that it can be named.
    """
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        for file in sorted(path.rglob("*")):
            hidden = any(part.startswith(".") for part in file.relative_to(path).parts)
            if hidden or file.name.lower() in _CLUTTER:
                continue
            if file.is_file() or (closed_folders and _is_closed(file)):
                files.append(file)
    return files


def _is_closed(folder: Path) -> bool:
    return folder.is_symlink() or not os.access(folder, os.R_OK | os.X_OK)
