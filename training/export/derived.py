"""A bundle made of newly trained networks, and the rest of the bundle that it starts from."""

from collections.abc import Sequence
from pathlib import Path

from app.inference.bundle import Bundle
from app.inference.manifest import MANIFEST, DetectorSpec, GateSpec
from app.screening.refusal import Refusal
from training.data.cohort import Case
from training.data.seen import Seen
from training.export.bundle import write_bundle


def weights_file(graph: str) -> str:
    """Where a bundle has a graph's weights for torch."""
    return Path(graph).with_suffix(".safetensors").name


def check_free(out: Path, run_id: str) -> None:
    """Only the same run may write over a bundle, and not once that has been validated."""
    if (out / MANIFEST).exists():
        manifest = Bundle.open(out).manifest
        if manifest.validations or not any(run_id in name for name in manifest.files):
            raise Refusal(
                "folder_in_use",
                f"{out} holds another bundle. Choose another --out, and "
                f"add --models {out} to build on that one.",
            )
    out.mkdir(parents=True, exist_ok=True)


def derive_bundle(
    start: Bundle,
    trained: Sequence[GateSpec | DetectorSpec],
    folder: Path,
    learnt: Sequence[Case],
    out: Path,
) -> Bundle:
    """`trained` has its files in `folder`. All evidence is void, and no disease is lost."""
    old = start.manifest
    gate = next((spec for spec in trained if isinstance(spec, GateSpec)), old.gate)
    finder = old.gate if old.gate.close_up and not gate.close_up else old.finder
    new = [spec for spec in trained if isinstance(spec, DetectorSpec)]
    taken = {name for spec in new for name in spec.diseases}
    kept = [
        spec.model_copy(update={"diseases": rest})
        for spec in old.detectors
        if (rest := {name: d for name, d in spec.diseases.items() if name not in taken})
    ]
    order = [*old.diseases, *(name for spec in new for name in spec.diseases)]
    detectors = sorted([*kept, *new], key=lambda spec: min(map(order.index, spec.diseases)))

    files = [Seen.of(start).adding(learnt).write(folder)]
    for spec in filter(None, [gate, finder, *detectors]):
        names = [*spec.graphs, weights_file(spec.file)]
        if spec in trained:
            files += [folder / name for name in names]
        else:
            files += [start.folder / name for name in names if name in old.files]
    reference = {name: mean for name, mean in old.reference.items() if name not in taken}
    return write_bundle(out, gate, detectors, files, (), finder, reference)
