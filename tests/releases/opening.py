"""What each release stored, as `record.py` kept it."""

import json
import shutil
from pathlib import Path

import psycopg

RELEASES = sorted(path.name.split(".")[0] for path in Path(__file__).parent.glob("*.tar.xz"))
"""By their schemas."""


def unpack(release, folder):
    """Gives `data`, `backup`, `postgresql.sql` and `models`. Returns the reports it served."""
    shutil.unpack_archive(Path(__file__).with_name(f"{release}.tar.xz"), folder)
    return json.loads((folder / "answers.json").read_text())


def load_dump(folder, url):
    with psycopg.connect(url) as connection:
        connection.execute((folder / "postgresql.sql").read_bytes())
    return url


def as_far_as(old, new):
    """`new`, less the fields that `old` did not have."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: as_far_as(old[name], new[name]) for name in old if name in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_far_as, old, new))
    return new
