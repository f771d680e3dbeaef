"""Which files are done with. Losing it costs only time: a picture sent again counts once."""

import hashlib
import os
import sqlite3
import time
from pathlib import Path

Version = tuple[int, int]
"""A file's size, and when it was last written, in nanoseconds."""


class Ledger:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._database = sqlite3.connect(path, isolation_level=None)
        self._database.executescript(
            "CREATE TABLE IF NOT EXISTS done (digest TEXT PRIMARY KEY);"
            "CREATE TABLE IF NOT EXISTS started (at REAL);"
        )
        self._database.execute("INSERT INTO started VALUES (?)", [time.time()])
        [self.first_started] = self._database.execute("SELECT min(at) FROM started").fetchone()
        self._done = {digest for [digest] in self._database.execute("SELECT digest FROM done")}

    def has(self, name: Path, version: Version) -> bool:
        return _digest(name, version) in self._done

    def add(self, name: Path, version: Version) -> None:
        self._database.execute("INSERT OR IGNORE INTO done VALUES (?)", [_digest(name, version)])
        self._done.add(_digest(name, version))

    def close(self) -> None:
        self._database.close()


def _digest(name: Path, version: Version) -> str:
    # File names hold patients' ids.
    return hashlib.sha256(os.fsencode(f"{name}\0{version}")).hexdigest()
