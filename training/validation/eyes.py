"""The eyes that may serve as evidence, each as one visit that the service would judge."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from app.exchange.labels import LabelledImage
from app.screening.assessment import Assessment, Camera, Side
from app.screening.findings import Label
from app.screening.refusal import Refusal
from training.data.cohort import Case
from training.data.splits import grouped
from training.evaluation.examination import ExaminedCase


@dataclass(frozen=True)
class Eye:
    cases: tuple[Case, ...]
    images: tuple[Assessment, ...]
    camera: Camera | None

    @property
    def person(self) -> str:
        return self.cases[0].person

    @property
    def side(self) -> Side | None:
        return next(filter(None, (case.image.identity.laterality for case in self.cases)), None)

    @property
    def labels(self) -> dict[str, Label]:
        return {name: label for case in self.cases for name, label in case.image.labels.items()}

    def has(self, disease: str) -> bool:
        return self.labels.get(disease, Label.ABSENT) is not Label.ABSENT

    def is_healthy(self, diseases: Sequence[str]) -> bool:
        return set(self.labels) >= set(diseases) and not any(map(self.has, self.labels))


def eligible_eyes(
    examined: Sequence[ExaminedCase], seen: set[str]
) -> tuple[list[Eye], dict[str, list[int]]]:
    """The eyes, and by its reason each row that is left out. `seen` people were trained on."""
    left_out: dict[str, list[int]] = {}
    accepted: list[tuple[Case, Assessment]] = []

    def leave_out(reason: str, cases: Sequence[Case]) -> None:
        left_out.setdefault(reason, []).extend(case.image.row for case in cases)

    for each in examined:
        if each.case.person in seen:
            leave_out("The bundle was trained on this patient.", [each.case])
        elif not each.case.image.blind:
            leave_out("The grader had seen the machine's answer.", [each.case])
        elif isinstance(each.outcome, Refusal):
            leave_out(f"The service rejects the file: {each.outcome.message}", [each.case])
        else:
            accepted.append((each.case, each.outcome))

    visits = []
    for visit in grouped(accepted, lambda pair: pair[0].image.visit).values():
        cases, images = zip(*visit, strict=True)
        gradable = [image for image in images if image.quality.gradable]
        if len({image.camera for image in gradable}) > 1:
            leave_out("The visit mixes two kinds of camera.", cases)
        else:
            cameras = Counter(image.camera for image in gradable or images)
            visits.append(Eye(cases, images, cameras.most_common(1)[0][0]))

    eyes = []
    for same in grouped(visits, lambda eye: (eye.camera, _eye_name(eye.cases[0]))).values():
        *earlier, latest = sorted(
            same, key=lambda eye: (bool(eye.labels), _when(eye.cases[0].image))
        )
        eyes.append(latest)
        for visit_of_eye in earlier:
            leave_out(
                "An eye counts once, at its latest graded visit. So does a patient with no `eye`.",
                visit_of_eye.cases,
            )
    return eyes, left_out


def _eye_name(case: Case) -> str:
    return case.image.identity.eye_id or f"\0{case.person}"


def _when(image: LabelledImage) -> tuple[date, str]:
    return image.date or date.min, image.image
