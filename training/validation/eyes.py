"""The eyes that may serve as evidence, each as one visit that the service would judge."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from app.exchange.image_paths import ImageFolder
from app.exchange.labels import LabelledImage, LabelTable
from app.exchange.sheets import Row
from app.screening.assessment import Assessment
from app.screening.findings import RETINOPATHY
from app.screening.refusal import Refusal
from app.screening.trial import KnownEye
from app.screening.truth import Truth
from training.data.cohort import Case
from training.data.splits import grouped
from training.evaluation.examination import ExaminedCase


@dataclass(frozen=True)
class Eye(KnownEye):
    cases: tuple[Case, ...]

    @classmethod
    def of(cls, cases: tuple[Case, ...], images: tuple[Assessment, ...]) -> "Eye":
        rows = [case.image for case in cases]
        side = next(filter(None, (row.identity.laterality for row in rows)), None)
        labels = {name: label for row in rows for name, label in row.labels.items()}
        grade = next(filter(None, (row.grades.get(RETINOPATHY) for row in rows)), None)
        gradable = [image for image in images if image.quality.gradable]
        [(camera, _)] = Counter(image.camera for image in gradable or images).most_common(1)
        return cls(cases[0].person, side, camera, images, Truth(labels, grade), cases)

    def likeliest(self, disease: str) -> LabelledImage:
        """The image that scored highest."""
        pairs = zip(self.cases, self.images, strict=True)
        absent = [(image.scores[disease][0], case.image) for case, image in pairs if image.scores]
        return min(absent, key=lambda pair: pair[0])[1]


def find_images(table: LabelTable, folder: Path | None) -> LabelTable:
    """As in an import, a file that is missing costs only its own row."""
    files = ImageFolder(folder or table.path.parent, [Row(i.row, i.cells) for i in table.images])
    images = tuple(replace(i, path=files.find(i.image) or i.path) for i in table.images)
    if not any(image.path.is_file() for image in images):
        raise Refusal("missing_file", f"None of the images is in {files.folder}. Pass --images.")
    return replace(table, images=images)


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
        if len({image.camera for image in images if image.quality.gradable}) > 1:
            leave_out("The visit mixes two kinds of camera.", cases)
        else:
            visits.append(Eye.of(cases, images))

    eyes = []
    for same in grouped(visits, lambda eye: (eye.camera, _eye_name(eye.cases[0]))).values():
        *earlier, latest = sorted(same, key=_graded_and_when)
        eyes.append(latest)
        for visit_of_eye in earlier:
            leave_out(
                "An eye counts once, at its latest graded visit. So does a patient with no `eye`.",
                visit_of_eye.cases,
            )
    return eyes, left_out


def _eye_name(case: Case) -> str:
    return case.image.identity.eye_id or f"\0{case.person}"


def _graded_and_when(eye: Eye) -> tuple[bool, date, str]:
    first = eye.cases[0].image
    return bool(eye.truth.labels), first.date or date.min, first.image
