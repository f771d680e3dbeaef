"""A table's distinct pictures, and who they belong to."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

from app.exchange.labels import LabelledImage, LabelTable
from app.exchange.sheets import row_faults
from app.imaging.views import Landmarks
from app.screening.assessment import Camera


@dataclass(frozen=True)
class Sighting:
    """What one look at a file tells. Sizes and landmarks are in its working pixels."""

    fingerprint: str
    size: tuple[int, int] = (0, 0)
    landmarks: Landmarks | None = None
    camera: Camera | None = None
    poor_probability: float | None = None
    """The gate's, where it was asked."""
    turned_back: bool = False


@dataclass(frozen=True)
class Case:
    """A labelled picture."""

    image: LabelledImage
    sighting: Sighting
    person: str
    """Shared by all images that a patient, an eye or a copied picture links."""

    @property
    def fingerprint(self) -> str:
        return self.sighting.fingerprint

    @property
    def poor(self) -> bool:
        """As the table says, or else the gate."""
        return self.sighting.turned_back if self.image.poor is None else self.image.poor

    def cell(self, column: str) -> str:
        return self.image.cells.get(column, "")


def distinct_cases(table: LabelTable, sightings: Mapping[Path, Sighting]) -> list[Case]:
    """Each picture once. A file that has no sighting is known by its path."""
    seen = {i.path: sightings.get(i.path) or Sighting(str(i.path)) for i in table.images}
    copies: dict[str, list[LabelledImage]] = {}
    for image in table.images:
        copies.setdefault(seen[image.path].fingerprint, []).append(image)
    if faults := [fault for same in copies.values() for fault in _disagreements(same)]:
        raise row_faults(table.path, faults)
    people = _people(list(copies.values()))
    return [Case(_joined(s), seen[s[0].path], people[s[0].person]) for s in copies.values()]


def _disagreements(copies: Sequence[LabelledImage]) -> Iterator[tuple[int, str]]:
    first: dict[str, tuple[int, object]] = {}
    for copy in copies:
        for name, value in {"split": copy.split, "quality": copy.poor, **copy.labels}.items():
            if value is not None:
                row, earlier = first.setdefault(name, (copy.row, value))
                if earlier != value:
                    yield copy.row, f"its image is identical to row {row}'s, but its {name} differs"


def _joined(copies: Sequence[LabelledImage]) -> LabelledImage:
    """The first copy, with whatever only the others say."""
    return replace(
        copies[0],
        labels={name: label for copy in copies for name, label in copy.labels.items()},
        grades={name: grade for copy in copies for name, grade in copy.grades.items()},
        split=next((copy.split for copy in copies if copy.split), None),
        poor=next((copy.poor for copy in copies if copy.poor is not None), None),
        blind=all(copy.blind for copy in copies),
    )


def _people(pictures: Sequence[Sequence[LabelledImage]]) -> dict[str, str]:
    links = DisjointSet()
    for copies in pictures:
        for name in (name for copy in copies for name in (copy.person, f"\0{copy.eye}")):
            links.add(name)
            links.merge(name, copies[0].person)
    # A patient's id sorts after the stand-ins, which start with NUL.
    return {name: person for group in links.subsets() for person in [max(group)] for name in group}
