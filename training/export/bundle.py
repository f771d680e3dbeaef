"""Writing a bundle. Needs no torch."""

import hashlib
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from app.inference.bundle import Bundle
from app.inference.manifest import MANIFEST, DetectorSpec, GateSpec, Manifest
from app.screening.validation import Validation


def write_bundle(
    out: Path,
    gate: GateSpec,
    detectors: Sequence[DetectorSpec],
    files: Sequence[Path],
    validations: Sequence[Validation] = (),
    finder: GateSpec | None = None,
    reference: Mapping[str, float] | None = None,
) -> Bundle:
    """Copy `files` into `out`, and list them in a manifest."""
    out.mkdir(parents=True, exist_ok=True)
    hashes = {}
    for file in sorted(files, key=lambda file: file.name):
        hashes[file.name] = hashlib.sha256(file.read_bytes()).hexdigest()
        if file.resolve() != (out / file.name).resolve():
            shutil.copyfile(file, out / file.name)
    manifest = Manifest(
        gate=gate,
        detectors=tuple(detectors),
        finder=finder,
        files=hashes,
        validations=tuple(validations),
        reference=dict(reference or {}),
    )
    part = out / f"{MANIFEST}.part"
    part.write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
    part.replace(out / MANIFEST)
    return Bundle.open(out)


def copy_bundle(bundle: Bundle, out: Path, validations: Sequence[Validation]) -> Bundle:
    """The same networks, with this evidence."""
    old = bundle.manifest
    files = [bundle.folder / name for name in old.files]
    return write_bundle(out, old.gate, old.detectors, files, validations, old.finder, old.reference)
