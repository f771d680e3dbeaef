"""What is worked out from an image waits on disk, so memory does not grow with a table."""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from uuid import uuid4

import numpy as np
from pydantic import TypeAdapter

from app.exchange.labels import LabelledImage, LabelTable
from app.exchange.sheets import row_faults
from app.imaging.decode import decode, read
from app.imaging.views import Landmarks, Pixels, View, see
from app.inference.bundle import Bundle
from app.inference.networks import Networks, working_landmarks
from app.pipeline.cpu import cpu_quota
from app.screening.assessment import Camera
from app.screening.refusal import Refusal
from training.data.cohort import Case, Sighting, distinct_cases
from training.progress import tracked
from training.recipes.schema import MARKS

_SIGHTING = TypeAdapter(Sighting)
_MAX_THREADS = 8
"""Each holds an image in memory."""


@dataclass(frozen=True)
class Cache:
    work: Path

    def survey(self, table: LabelTable, bundle: Bundle | None = None) -> list[Case]:
        """The table's distinct pictures. Refuses with every row that cannot be read.

        The gate of `bundle` looks at those whose landmarks the table does not give.
        """
        gate = Networks(bundle, 1, "cpu") if bundle else None

        def look(image: LabelledImage) -> Sighting | str:
            try:
                return self._sighting(image, gate)
            except Refusal as refusal:
                return refusal.message

        with ThreadPoolExecutor(min(cpu_quota(), _MAX_THREADS)) as pool:
            looks = tracked(pool.map(look, table.images), "Decoding", len(table.images))
            found = list(zip(looks, table.images, strict=True))
        if faults := [(image.row, seen) for seen, image in found if isinstance(seen, str)]:
            raise row_faults(table.path, faults)
        return distinct_cases(table, {i.path: s for s, i in found if isinstance(s, Sighting)})

    def view(self, case: Case, view: View) -> Pixels:
        """Exactly as the service cuts it."""
        landmarks = case.sighting.landmarks

        def cut() -> bytes:
            file = BytesIO()
            np.save(file, see(view, decode(case.image.path.read_bytes()).pixels, landmarks))
            return file.getvalue()

        box = view.box(case.sighting.size, landmarks)
        return np.asarray(
            np.load(self._file((case.fingerprint, view.width, view.height, box), cut))
        )

    def _sighting(self, image: LabelledImage, gate: Networks | None) -> Sighting:
        path, marks = image.path, numbers(" ".join(image.cells.get(name, "") for name in MARKS))
        gate, stat = None if marks else gate, path.stat()
        file = path.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        key = file, gate and gate.bundle.manifest.weights_id
        seen = _SIGHTING.validate_json(self._file(key, lambda: _look(path, gate)).read_bytes())
        if marks:
            disc, fovea = (np.reshape(marks, (2, 2)) * seen.size).tolist()
            seen = replace(seen, landmarks=Landmarks(tuple(disc), tuple(fovea)))
        stated = image.cells.get("camera")
        return replace(seen, camera=Camera(stated)) if stated in list(Camera) else seen

    def _file(self, key: object, make: Callable[[], bytes]) -> Path:
        file = self.work / "cache" / hashlib.sha256(repr(key).encode()).hexdigest()[:32]
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            (part := file.with_name(f"{uuid4().hex}.part")).write_bytes(make())
            part.replace(file)
        return file


def numbers(text: str) -> list[float]:
    """Landmarks, or an outline: four numbers, or none."""
    with suppress(ValueError):
        if len(found := [float(word) for word in text.replace(",", ".").split()]) in (0, 4):
            return found
    raise Refusal("invalid_marks", f"{text!r} must be four numbers")


def _look(path: Path, gate: Networks | None) -> bytes:
    picture, facts = read(path.read_bytes())
    seen = Sighting(facts.fingerprint, picture.pixels.size, turned_back=gate is not None)
    with suppress(Refusal):
        if gate and (gated := gate.gate(picture)):
            landmarks, quality = working_landmarks(gated.anatomy, picture), gated.quality
            verdict = quality.poor_probability, not quality.gradable
            seen = Sighting(seen.fingerprint, seen.size, landmarks, gated.camera, *verdict)
    return _SIGHTING.dump_json(seen)
