"""How far a site's blind grades have come towards rule 8."""

from collections.abc import Sequence
from dataclasses import dataclass

from app.screening.assessment import Camera
from app.screening.criteria import MIN_EYES
from app.screening.findings import Label
from app.screening.validation import Tally


@dataclass(frozen=True)
class GradedEye:
    eye_id: str
    patient_id: str | None
    camera: Camera | None
    grader: dict[str, Label | None]
    machine: dict[str, Label]


@dataclass(frozen=True)
class Count:
    eyes: int
    needed: int
    """How many more."""


@dataclass(frozen=True)
class Progress:
    """On one kind of camera."""

    camera: Camera | None
    eyes: int
    positive: dict[str, Count]
    healthy: Count
    agreement: dict[str, Tally]
    """On absent or not, among the eyes where both the grader and the models gave a finding."""


def progress(graded: Sequence[GradedEye], diseases: Sequence[str]) -> list[Progress]:
    """An eye counts once, by the last of its grades."""
    latest = {(eye.camera, eye.eye_id): eye for eye in graded}.values()
    cameras = sorted({eye.camera for eye in latest}, key=str) or [None]
    return [
        _on_camera(camera, [eye for eye in latest if eye.camera == camera], diseases)
        for camera in cameras
    ]


def _on_camera(camera: Camera | None, eyes: list[GradedEye], diseases: Sequence[str]) -> Progress:
    positive = {
        name: _count(sum(eye.grader.get(name) not in (None, Label.ABSENT) for eye in eyes))
        for name in diseases
    }
    healthy = sum(all(eye.grader.get(name) is Label.ABSENT for name in diseases) for eye in eyes)
    agreement = {name: _agreement(eyes, name) for name in diseases}
    return Progress(camera, len(eyes), positive, _count(healthy), agreement)


def _count(eyes: int) -> Count:
    return Count(eyes, max(0, MIN_EYES - eyes))


def _agreement(eyes: list[GradedEye], disease: str) -> Tally:
    agree = [
        (eye.grader[disease] is Label.ABSENT) == (eye.machine[disease] is Label.ABSENT)
        for eye in eyes
        if eye.grader.get(disease) and disease in eye.machine
    ]
    return Tally(sum(agree), len(agree))
