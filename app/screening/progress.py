"""How far a site's blind grades have come towards rule 8."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from app.screening.assessment import Camera
from app.screening.criteria import MIN_EYES, TEST_SHARE, named
from app.screening.findings import RETINOPATHY, Label, Severity
from app.screening.truth import Truth
from app.screening.validation import Tally

EYES_TO_GRADE = round(MIN_EYES / TEST_SHARE)
"""Of each kind, for rule 8's number to be left once calibration has taken its share."""


@dataclass(frozen=True)
class GradedEye:
    eye_id: str
    patient_id: str | None
    camera: Camera | None
    grader: dict[str, Label | None]
    machine: dict[str, Label]
    """Empty if the gate turned back every image."""
    grades: dict[str, Severity] = field(default_factory=dict)
    """By disease, the most that the grader's word can mean."""

    @property
    def truth(self) -> Truth:
        labels = {name: label for name, label in self.grader.items() if label}
        grade = self.grades.get(RETINOPATHY)
        return Truth(labels, (grade, grade) if grade else None)


@dataclass(frozen=True)
class Count:
    eyes: int
    needed: int
    """At least this many more."""


@dataclass(frozen=True)
class Progress:
    """On one kind of camera."""

    camera: Camera | None
    eyes: int
    turned_back: int
    """These had no image for the models to judge, and are in no count below."""
    without_patient: int
    """Validation has to know each eye's patient."""
    positive: dict[str, Count]
    healthy: Count
    """No criterion asks for them. They set the threshold for referring, and show the work saved."""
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


def _on_camera(camera: Camera | None, graded: list[GradedEye], diseases: Sequence[str]) -> Progress:
    eyes = [eye for eye in graded if eye.machine]
    truths = [eye.truth for eye in eyes]
    positive = {name: _count(sum(t.is_positive(name) for t in truths)) for name in named(diseases)}
    healthy = _count(sum(truth.is_healthy(diseases) for truth in truths))
    agreement = {name: _agreement(eyes, name) for name in diseases}
    turned_back, nameless = len(graded) - len(eyes), sum(not eye.patient_id for eye in graded)
    return Progress(camera, len(graded), turned_back, nameless, positive, healthy, agreement)


def _count(eyes: int) -> Count:
    return Count(eyes, max(0, EYES_TO_GRADE - eyes))


def _agreement(eyes: list[GradedEye], disease: str) -> Tally:
    agree = [
        (eye.grader[disease] is Label.ABSENT) == (eye.machine[disease] is Label.ABSENT)
        for eye in eyes
        if eye.grader.get(disease) and disease in eye.machine
    ]
    return Tally(sum(agree), len(agree))
