"""A bundle's networks, ready to look at pictures."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import onnxruntime

from app.imaging.picture import Picture
from app.imaging.views import Landmarks, see
from app.inference.bundle import Bundle
from app.inference.device import CPU, choose_provider
from app.inference.gate import run_gate
from app.inference.heatmaps import heatmap
from app.inference.manifest import NetworkSpec
from app.inference.runtime import Session
from app.screening.assessment import Anatomy, Assessment
from app.screening.findings import Scores
from app.settings import Device

GPU_BATCH_SIZE = 8


class Networks:
    """Safe to share between threads."""

    def __init__(
        self,
        bundle: Bundle,
        threads: int,
        device: Device = "auto",
        crowded: Callable[[], bool] | None = None,
    ) -> None:
        self.bundle = bundle
        self.provider = choose_provider(device, onnxruntime.get_available_providers())
        self.batch_size = 1 if self.provider == CPU else GPU_BATCH_SIZE
        self._sessions = {
            spec.file: Session(
                bundle.folder / graph_for(spec, self.provider),
                threads,
                self.provider,
                self.batch_size,
                crowded,
            )
            for spec in bundle.manifest.networks
        }

    def warm_up(self) -> None:
        for spec in self.bundle.manifest.networks:
            blank = np.zeros((spec.view.height, spec.view.width, 3), np.uint8)
            self._sessions[spec.file].warm_up(blank)

    def gate(self, picture: Picture) -> Assessment:
        """Raises `Refusal` for what is no colour photograph of a retina."""
        manifest = self.bundle.manifest
        judged = run_gate(self._sessions[manifest.gate.file], manifest.gate, picture)
        if manifest.finder is None:
            return judged
        found = run_gate(self._sessions[manifest.finder.file], manifest.finder, picture)
        lost = manifest.crops and found.anatomy.disc is None
        return found if lost and judged.quality.gradable else replace(found, quality=judged.quality)

    def detect(self, picture: Picture, gated: Assessment) -> Assessment:
        landmarks = working_landmarks(gated.anatomy, picture)
        scores: dict[str, Scores] = {}
        maps = dict(gated.maps)
        for spec in self.bundle.manifest.detectors:
            if spec.camera not in (None, gated.camera):
                continue
            outputs = self._sessions[spec.file].run(see(spec.view, picture.pixels, landmarks))
            box = spec.view.box(picture.pixels.size, landmarks)
            for disease in spec.diseases:
                if disease in scores and scores[disease][0] <= outputs[disease][0]:
                    continue
                scores[disease] = tuple(outputs[disease].tolist())
                if (evidence := outputs.get(f"{disease}_map")) is not None:
                    maps[disease] = heatmap(evidence, box, picture)
        return replace(gated, scores=scores, maps=maps)


def graph_for(spec: NetworkSpec, provider: str) -> str:
    return spec.int8_file if spec.int8_file and provider == CPU else spec.file


def working_landmarks(anatomy: Anatomy, picture: Picture) -> Landmarks | None:
    """The gate's disc and fovea in the pixels that views are cut from."""
    if anatomy.disc is None or anatomy.fovea is None:
        return None
    scale = picture.reduction
    disc, fovea = ((x / scale, y / scale) for x, y in (anatomy.disc, anatomy.fovea))
    return Landmarks(disc, fovea)
