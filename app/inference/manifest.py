"""The manifest: everything about a bundle but its weights."""

import hashlib
from typing import Literal

from pydantic import BaseModel, ConfigDict, JsonValue

from app.imaging.views import LandmarkView, View, WholeView
from app.screening.assessment import Camera
from app.screening.findings import Disease
from app.screening.validation import Validation

MANIFEST = "manifest.json"


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class NetworkSpec(_Frozen):
    file: str
    """The floating-point graph."""
    int8_file: str | None = None
    """The same network, quantised. CPUs run it; GPUs never do."""
    recipe: dict[str, JsonValue] = {}

    @property
    def graphs(self) -> tuple[str, ...]:
        return (self.file, self.int8_file) if self.int8_file else (self.file,)


class GateSpec(NetworkSpec):
    """A network from `image` (uint8, NHWC) to `poor`, one probability an image."""

    view: WholeView
    threshold: float
    close_up: LandmarkView | None = None
    """Set for a gate that finds the disc and fovea, and then looks again at the posterior pole."""


class DetectorSpec(NetworkSpec):
    """A network from `image` to each disease's class probabilities, and maybe `<disease>_map`."""

    view: View
    diseases: dict[str, Disease]
    camera: Camera | None = None
    """Set for a second look that only this camera allows. The higher probability stands."""


class Manifest(_Frozen):
    format: Literal[1, 2] = 2
    """2 adds grades, and detectors for one kind of camera."""
    gate: GateSpec
    detectors: tuple[DetectorSpec, ...]
    finder: GateSpec | None = None
    """Beside a gate that gives only `poor`: one that tells the camera, the disc and the fovea."""
    files: dict[str, str]
    """The SHA-256 of each of the bundle's files, by name."""
    validations: tuple[Validation, ...] = ()
    reference: dict[str, float] = {}
    """Each disease's mean probability on the bundle's reference images, to watch drift against."""

    @property
    def networks(self) -> tuple[GateSpec | DetectorSpec, ...]:
        return self.gate, *self.detectors, *filter(None, [self.finder])

    @property
    def diseases(self) -> dict[str, Disease]:
        first_looks = (detector for detector in self.detectors if detector.camera is None)
        return {name: disease for d in first_looks for name, disease in d.diseases.items()}

    @property
    def crops(self) -> bool:
        """Whether a detector needs the disc and the fovea."""
        return any(isinstance(detector.view, LandmarkView) for detector in self.detectors)

    @property
    def weights_id(self) -> str:
        """Names the weights and the preprocessing: a change to either voids a validation."""
        gates = [
            gate.model_dump_json(include={"view", "close_up", "threshold"})
            for gate in filter(None, [self.gate, self.finder])
        ]
        views = [detector.model_dump_json(include={"view"}) for detector in self.detectors]
        weights = [self.files[name] for network in self.networks for name in network.graphs]
        return short_hash("\n".join([*gates, *views, *weights]).encode())


def short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
