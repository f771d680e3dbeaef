"""A table's distinct pictures, and who they belong to."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from scipy.cluster.hierarchy import DisjointSet

from app.exchange.labels import LabelledImage, LabelTable
from app.exchange.sheets import row_faults


@dataclass(frozen=True)
class Case:
    image: LabelledImage
    fingerprint: str
    person: str
    """Shared by all images that a patient, an eye or a copied picture links."""


def distinct_cases(table: LabelTable, fingerprints: Mapping[int, str]) -> list[Case]:
    """Each picture once. `fingerprints` go by row; a row with none is known by its path."""
    copies: dict[str, list[LabelledImage]] = {}
    for image in table.images:
        copies.setdefault(fingerprints.get(image.row, str(image.path)), []).append(image)
    if faults := [fault for same in copies.values() for fault in _disagreements(same)]:
        raise row_faults(table.path, faults)
    people = _people(list(copies.values()))
    return [
        Case(_joined(same), fingerprint, people[same[0].person])
        for fingerprint, same in copies.items()
    ]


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
