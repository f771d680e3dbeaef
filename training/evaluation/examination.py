"""A table's images, put through a bundle exactly as the service would."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from app.exchange.labels import LabelTable
from app.imaging.decode import decode
from app.pipeline.examiner import Examined, Examiner
from app.pipeline.files import file_upload
from app.screening.assessment import Assessment
from app.screening.refusal import Refusal
from training.data.cohort import Case, Sighting, distinct_cases
from training.progress import tracked


@dataclass(frozen=True)
class ExaminedCase:
    case: Case
    outcome: Assessment | Refusal


def examine_table(examiner: Examiner, table: LabelTable) -> list[ExaminedCase]:
    """Each distinct picture, with what the bundle made of it."""
    examined = examiner.examine_all(file_upload(image.path) for image in table.images)
    outcomes: dict[Path, Assessment | Refusal] = {}
    sightings = {}
    for image, outcome in zip(
        table.images, tracked(examined, "Screening", len(table.images)), strict=True
    ):
        if isinstance(outcome, Examined):
            sightings[image.path] = Sighting(outcome.facts.fingerprint)
        outcomes[image.path] = outcome.assessment if isinstance(outcome, Examined) else outcome
    cases = distinct_cases(table, sightings)
    return [ExaminedCase(case, outcomes[case.image.path]) for case in cases]


def past_the_gate(examiner: Examiner, examined: Sequence[ExaminedCase]) -> list[ExaminedCase]:
    """The same, with what the detectors would have made of the images that were turned back."""
    crops = examiner.networks.bundle.manifest.crops

    def detected(each: ExaminedCase) -> ExaminedCase:
        gated = each.outcome
        if isinstance(gated, Refusal) or gated.scores or (crops and gated.anatomy.disc is None):
            return each
        picture = decode(each.case.image.path.read_bytes())
        return ExaminedCase(each.case, examiner.networks.detect(picture, gated))

    return list(map(detected, tracked(examined, "Reading the poor images")))
