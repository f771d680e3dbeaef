"""Writing a bundle. Needs no torch."""

import hashlib
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from app.inference.bundle import Bundle
from app.inference.manifest import MANIFEST, DetectorSpec, GateSpec, Manifest
from app.screening.refusal import Refusal
from app.screening.validation import Validation
from training.data.cohort import Case
from training.data.seen import Seen


def weights_file(graph: str) -> str:
    """Where a bundle has a graph's weights for torch."""
    return Path(graph).with_suffix(".safetensors").name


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


def check_free(out: Path, run_ids: Sequence[str]) -> None:
    """Only the same run may write over a bundle, and not once that has been validated."""
    if (out / MANIFEST).exists():
        manifest = Bundle.open(out).manifest
        if manifest.validations or not any(i in name for i in run_ids for name in manifest.files):
            raise Refusal(
                "folder_in_use",
                f"{out} holds another bundle. Choose another --out, and "
                f"add --models {out} to build on that one.",
            )


def derive_bundle(
    start: Bundle,
    trained: Sequence[tuple[GateSpec | DetectorSpec, Path]],
    learnt: Sequence[Case],
    reference: Mapping[str, float],
    out: Path,
) -> Bundle:
    """`start` with these networks, each beside its folder. Evidence is void, no disease is lost."""
    old, folders = start.manifest, {spec.file: folder for spec, folder in trained}
    gate = next((spec for spec, _ in trained if isinstance(spec, GateSpec)), old.gate)
    finder = None if gate.close_up else old.gate if old.gate.close_up else old.finder
    new = [spec for spec, _ in trained if isinstance(spec, DetectorSpec)]
    taken = {(name, spec.camera) for spec in new for name in spec.diseases}
    kept = [
        spec.model_copy(update={"diseases": rest})
        for spec in old.detectors
        if (rest := {n: d for n, d in spec.diseases.items() if (n, spec.camera) not in taken})
    ]
    order = [*old.diseases, *(name for spec in new for name in spec.diseases)]
    detectors = sorted(
        [*kept, *new], key=lambda s: (bool(s.camera), min(map(order.index, s.diseases)))
    )
    files = [
        folders.get(spec.file, start.folder) / name
        for spec in filter(None, [gate, finder, *detectors])
        for name in [*spec.graphs, weights_file(spec.file)]
        if spec.file in folders or name in old.files
    ]
    with TemporaryDirectory() as folder:
        files.append(Seen.of(start).adding(learnt).write(Path(folder)))
        return write_bundle(out, gate, detectors, files, (), finder, {**old.reference, **reference})
