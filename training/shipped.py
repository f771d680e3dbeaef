"""The shipped bundle, from the public sets: train, calibrate, export."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import torch
from safetensors.torch import save_file

from app.imaging.decode import read
from app.imaging.views import Pixels, View, see
from app.inference.bundle import Bundle
from app.inference.manifest import DetectorSpec, GateSpec, short_hash
from app.inference.networks import Networks
from app.pipeline.cpu import cpu_quota
from app.screening.findings import DecisionRule, Disease
from training.card.reader import Reader
from training.data.public import EDEMA, GLAUCOMA, RETINOPATHY, PublicImage, read_public_sets
from training.data.seen import Seen
from training.detector.disc_lessons import DiscLessons
from training.detector.pole_lessons import PoleLessons
from training.detector.shipped import train_detector
from training.detector.small import DiscDetector, PoleDetector, SmallConvNeXt, with_matrices
from training.export.bundle import write_bundle
from training.export.derived import weights_file
from training.export.int8 import quantise_convolutions, quantise_matrices
from training.export.onnx_file import export
from training.gate.network import STRIDE as GATE_STRIDE
from training.gate.shipped import train_gate
from training.recipes.schema import Section, ShippedRecipe, SmallDetector

_POLE = "the posterior pole, about 45° around the macula and optic disc"
_RULE = DecisionRule(threshold=0.4, present_threshold=0.5)
"""`present` is likelier than not, and `suspicious` is a margin of safety below that."""


@dataclass(frozen=True)
class Part:
    """One of the shipped bundle's detectors."""

    network: Callable[[str, bool, list[str]], SmallConvNeXt]
    lessons: type[PoleLessons | DiscLessons]
    diseases: dict[str, Disease]
    grid: int
    """Of its view when serving. Training jitters the view by more."""
    quantised: bool = False
    """Worth its small error only in a network that takes long."""


PARTS = {
    "pole": Part(
        PoleDetector,
        PoleLessons,
        {
            EDEMA: Disease(
                "Macular edema",
                _POLE,
                "hard exudates, a sign of edema that OCT has not confirmed",
                _RULE,
            ),
            RETINOPATHY: Disease("Diabetic retinopathy", _POLE, "retinopathy of any grade", _RULE),
        },
        grid=16,
        quantised=True,
    ),
    "disc": Part(
        DiscDetector,
        DiscLessons,
        {GLAUCOMA: Disease("Glaucoma", "the optic disc", "a disc that looks glaucomatous", _RULE)},
        grid=8,
    ),
}


def build_shipped(recipe: ShippedRecipe, data: Path, out: Path, work: Path) -> Bundle:
    images = read_public_sets(data)
    gate, gate_files = build_gate(recipe, images, work)
    built = [build_detector(name, getattr(recipe, name), images, work) for name in PARTS]
    files = [*gate_files, *(file for _, files in built for file in files)]
    detectors = [spec for spec, _ in built]
    with TemporaryDirectory() as folder:
        files.append(_seen(images).write(Path(folder)))
        reference = _reference(write_bundle(Path(folder), gate, detectors, files), images)
        return write_bundle(out, gate, detectors, files, reference=reference)


def build_gate(
    recipe: ShippedRecipe, images: list[PublicImage], work: Path
) -> tuple[GateSpec, list[Path]]:
    gate = recipe.gate
    folder = run_folder(work, "gate", gate)
    file, int8 = folder / "gate.onnx", folder / "gate.int8.onnx"
    network, spoiled = train_gate(images, gate, folder)
    export(network, _samples(images, gate.close_up), file)
    quantise_convolutions(file, spoiled, int8)
    spec = GateSpec(
        file=file.name,
        int8_file=int8.name,
        view=gate.view,
        close_up=replace(gate.close_up, grid=GATE_STRIDE),
        threshold=gate.threshold,
        recipe=gate.model_dump(mode="json"),
    )
    return spec, [file, int8]


def build_detector(
    name: str, recipe: SmallDetector, images: list[PublicImage], work: Path
) -> tuple[DetectorSpec, list[Path]]:
    part, folder = PARTS[name], run_folder(work, name, recipe)
    torch.manual_seed(recipe.seed)
    network = part.network(recipe.backbone, recipe.pretrained, list(part.diseases))
    train_detector(network, part.lessons, images, recipe, folder)
    file = folder / f"{name}.onnx"
    weights = folder / weights_file(file.name)
    export(with_matrices(network), _samples(images, recipe.view), file)
    save_file(
        {key: value.half().contiguous() for key, value in network.state_dict().items()}, weights
    )
    int8 = folder / f"{name}.int8.onnx" if part.quantised else None
    if int8:
        quantise_matrices(file, int8)
    spec = DetectorSpec(
        file=file.name,
        int8_file=int8.name if int8 else None,
        view=replace(recipe.view, grid=part.grid),
        diseases=part.diseases,
        recipe=recipe.model_dump(mode="json"),
    )
    return spec, [file, weights, *filter(None, [int8])]


def run_folder(work: Path, name: str, recipe: Section) -> Path:
    """Named for its recipe, so that a changed recipe never resumes another's checkpoint."""
    return work / f"{name}-{short_hash(recipe.model_dump_json(exclude_defaults=True).encode())}"


def _seen(images: list[PublicImage]) -> Seen:
    learnt = (read(image.path.read_bytes())[1] for image in images if image.split != "test")
    return Seen().adding_names(f"picture {facts.fingerprint}" for facts in learnt)


def _reference(bundle: Bundle, images: list[PublicImage]) -> dict[str, float]:
    """Each disease's mean probability on the Optos images that pass the gate."""
    reader = Reader(Networks(bundle, cpu_quota(), "cpu"), images, "test")
    scores = [s for i in images if i.source == "optos" and (s := reader.assessment(i).scores)]
    names = bundle.manifest.diseases if scores else ()
    return {name: round(fmean(1 - each[name][0] for each in scores), 3) for name in names}


def _samples(images: list[PublicImage], view: View) -> list[Pixels]:
    """Real views from each camera, for the export's parity check."""
    chosen = {image.source: image for image in images if image.marks and image.quality == "good"}
    pictures = [(image, image.pixels()) for image in chosen.values()]
    return [see(view, pixels, image.landmarks(pixels.size)) for image, pixels in pictures]
