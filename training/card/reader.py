"""The bundle under measurement, reading public images as the service would."""

from dataclasses import replace

from PIL import Image

from app.imaging.decode import decode
from app.imaging.picture import Picture
from app.imaging.views import Landmarks
from app.inference.networks import Networks, working_landmarks
from app.screening.assessment import Anatomy, Assessment, Quality
from app.screening.findings import Finding
from app.screening.refusal import Refusal
from training.data.public import PublicImage, Split

REJECTED = Assessment(None, Quality(1, gradable=False), Anatomy())


class Reader:
    def __init__(self, networks: Networks, images: list[PublicImage], split: Split) -> None:
        self.networks, self.images, self.split = networks, images, split
        self._seen: dict[tuple[str, str], Assessment] = {}

    def left_out(self, source: str) -> list[PublicImage]:
        return [
            image for image in self.images if (image.source, image.split) == (source, self.split)
        ]

    def assessment(self, image: PublicImage) -> Assessment:
        key = image.source, str(image.path)
        if key not in self._seen:
            self._seen[key] = self.read(picture(image))
        return self._seen[key]

    def gate(self, seen: Picture) -> Assessment:
        try:
            return self.networks.gate(seen)
        except Refusal:
            return REJECTED

    def read(self, seen: Picture) -> Assessment:
        gated = self.gate(seen)
        return self.networks.detect(seen, gated) if gated.quality.gradable else gated

    def finding(self, assessment: Assessment, disease: str) -> Finding | None:
        rule = self.networks.bundle.manifest.diseases[disease].rule
        return rule.decide(assessment.scores[disease]) if assessment.scores else None

    def landmarks(self, image: PublicImage, seen: Picture) -> Landmarks:
        """The model-labelled marks, or for an image that has none, the gate's."""
        marks = image.landmarks(seen.pixels.size)
        marks = marks or working_landmarks(self.assessment(image).anatomy, seen)
        assert marks
        return marks


def picture(image: PublicImage) -> Picture:
    return decode(image.path.read_bytes())


def retouched(seen: Picture, pixels: Image.Image) -> Picture:
    return replace(seen, pixels=pixels)
