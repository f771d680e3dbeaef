"""Each image is decoded once. Its views wait on disk, so memory does not grow with a table."""

import hashlib
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from app.exchange.labels import LabelTable
from app.exchange.sheets import row_faults
from app.imaging.decode import read
from app.imaging.picture import Picture
from app.imaging.views import Pixels
from app.pipeline.cpu import cpu_quota
from app.screening.refusal import Refusal
from training.data.cohort import Case, distinct_cases
from training.progress import tracked

Cutter = Callable[[Picture], Mapping[str, Pixels]]
"""Gives a picture's views by name, or none for a picture that is not to be learnt from."""
_FINGERPRINT = "fingerprint"
_MAX_THREADS = 8
"""Each holds an image in memory."""


@dataclass(frozen=True)
class Cache:
    cases: list[Case]
    """Each distinct picture that has views."""
    turned_back: list[Case]
    files: dict[str, Path]
    """By fingerprint."""

    def view(self, case: Case, name: str) -> Pixels:
        with np.load(self.files[case.fingerprint]) as views:
            return np.asarray(views[name])


def cache_images(table: LabelTable, work: Path, cut: Cutter, how: object) -> Cache:
    """Refuses with every row that cannot be decoded. `how` must change whenever `cut` does."""
    (folder := work / "cache").mkdir(parents=True, exist_ok=True)

    def entry(path: Path) -> tuple[str, Path, bool] | str:
        stat = path.stat()
        key = repr((path.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, how))
        file = folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.npz"
        try:
            if not file.exists():
                _store(path, cut, file)
        except Refusal as refusal:
            return refusal.message
        with np.load(file) as views:
            return str(views[_FINGERPRINT]), file, len(views) > 1

    fingerprints, files, faults = {}, {}, []
    with ThreadPoolExecutor(min(cpu_quota(), _MAX_THREADS)) as pool:
        entries = pool.map(entry, [image.path for image in table.images])
        for found, image in zip(
            tracked(entries, "Decoding", len(table.images)), table.images, strict=True
        ):
            if isinstance(found, str):
                faults.append((image.row, found))
                continue
            fingerprints[image.row], file, has_views = found
            if has_views:
                files[fingerprints[image.row]] = file
    if faults:
        raise row_faults(table.path, faults)
    cases = distinct_cases(table, fingerprints)
    kept = [case for case in cases if case.fingerprint in files]
    return Cache(kept, [case for case in cases if case.fingerprint not in files], files)


def _store(path: Path, cut: Cutter, file: Path) -> None:
    picture, facts = read(path.read_bytes())
    arrays: dict[str, Any] = {**cut(picture), _FINGERPRINT: facts.fingerprint}
    part = file.with_name(f"{uuid4().hex}.part.npz")
    np.savez(part, **arrays)
    part.replace(file)
