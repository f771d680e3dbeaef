"""The bundle under measurement, reading public images as the service would."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from PIL import Image

from app.exchange.coding import Split
from app.exchange.labels import LabelTable
from app.imaging.decode import decode
from app.imaging.picture import Picture
from app.imaging.views import Landmarks
from app.inference.bundle import Bundle
from app.inference.networks import Networks, working_landmarks
from app.screening.assessment import Anatomy, Assessment, Quality
from app.screening.findings import Finding, Label
from app.screening.refusal import Refusal
from training.data.cache import Cache
from training.data.cohort import Case

REJECTED = Assessment(None, Quality(1, gradable=False), Anatomy())


class Reader:
    def __init__(
        self, bundle: Bundle, table: LabelTable, splits: Sequence[Split], work: Path, threads: int
    ) -> None:
        """`splits` are those that count as left out."""
        self.bundle, self.table, self.splits, self.work = bundle, table, splits, work
        self.networks = Networks(bundle, threads, "cpu")
        self.diseases = bundle.manifest.diseases
        self._seen: dict[Path, Assessment] = {}

    def changed(self, **parts: object) -> "Reader":
        """With other networks, and the same rules."""
        bundle = replace(self.bundle, manifest=self.bundle.manifest.model_copy(update=parts))
        reader = Reader(bundle, self.table, self.splits, self.work, threads=1)
        reader.diseases = self.diseases
        return reader

    def cases(self, source: str, splits: Sequence[Split] = tuple(Split)) -> list[Case]:
        own = [i for i in self.table.images if i.cells.get("set") == source and i.split in splits]
        return Cache(self.work).survey(replace(self.table, images=tuple(own))) if own else []

    def left_out(self, source: str) -> list[Case]:
        return self.cases(source, self.splits)

    def assessment(self, case: Case) -> Assessment:
        if case.image.path not in self._seen:
            self._seen[case.image.path] = self.read(picture(case))
        return self._seen[case.image.path]

    def gate(self, seen: Picture) -> Assessment:
        try:
            return self.networks.gate(seen)
        except Refusal:
            return REJECTED

    def read(self, seen: Picture) -> Assessment:
        gated = self.gate(seen)
        return self.networks.detect(seen, gated) if gated.quality.gradable else gated

    def findings(self, seen: Case | Picture) -> dict[str, Finding]:
        """Empty for an image that the gate turns back."""
        assessment = self.assessment(seen) if isinstance(seen, Case) else self.read(seen)
        return {n: self.diseases[n].rule.decide(s) for n, s in (assessment.scores or {}).items()}

    def landmarks(self, case: Case) -> Landmarks:
        """The model-labelled marks, or for an image that has none, the gate's."""
        marks = case.sighting.landmarks
        marks = marks or working_landmarks(self.assessment(case).anatomy, picture(case))
        assert marks
        return marks


def picture(case: Case) -> Picture:
    return decode(case.image.path.read_bytes())


def retouched(seen: Picture, pixels: Image.Image) -> Picture:
    return replace(seen, pixels=pixels)


def flagged(finding: Finding | None) -> bool:
    """`suspicious` counts, as it too sends the eye to a person."""
    return finding is not None and finding.label is not Label.ABSENT
