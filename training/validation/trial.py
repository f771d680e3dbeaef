"""One kind of camera at one site: who calibrates, who is tested, and the results by group."""

from collections.abc import Sequence
from dataclasses import dataclass

from app.exchange.coding import Split
from app.screening.criteria import TEST_SHARE, named, shortfalls
from app.screening.findings import OTHER_ABNORMALITY, RETINOPATHY, Label, Severity
from app.screening.rulebook import Rulebook
from app.screening.surroundings import has_both_eyes
from app.screening.trial import TestedEye, propose, put_to_test
from app.screening.truth import Truth
from app.screening.validation import Validation
from training.data.splits import grouped, split_by_person
from training.evaluation.metrics import Answer
from training.validation.eyes import Eye

SHARES = {Split.TEST: TEST_SHARE, Split.VALIDATION: 1 - TEST_SHARE}


@dataclass(frozen=True)
class Trial:
    rulebook: Rulebook
    validation: Validation
    calibration_eyes: int
    tested: list[TestedEye]
    nameless: int
    """Eyes with no patient."""

    @property
    def missing(self) -> list[str]:
        """Empty when the camera is validated."""
        nameless = (
            f"{self.nameless} eyes have no patient, so the test may share patients with "
            "calibration or training: fill in the column `patient`"
        )
        return shortfalls(self.validation) + [nameless] * bool(self.nameless)

    def groups(self, truth: Truth) -> list[tuple[int, str]]:
        """The rows of the results that an eye counts in, each after its place in the table."""
        rows = [(0, "All")] + [(1, "Healthy")] * truth.is_healthy(self.validation.rules)
        if truth.has(RETINOPATHY):
            low, high = truth.grade or (Severity.MILD, Severity.PROLIFERATIVE)
            grade = low if low is high else f"{low} to {high}"
            rows.append((low.rank + high.rank, f"Retinopathy, {grade}"))
        for name in named(self.rulebook.diseases):
            rows += [(9, self.rulebook.diseases[name].title)] * (
                name != RETINOPATHY and truth.has(name)
            )
        return rows + [(10, "Another abnormality")] * truth.has(OTHER_ABNORMALITY)

    def results(self, by_patient: bool = False) -> dict[str, list[list[TestedEye]]]:
        """Each group's eyes, or its patients. The service clears none with an eye missing."""
        units = grouped(self.tested, lambda each: each.eye.person if by_patient else id(each))
        rows: dict[tuple[int, str], list[list[TestedEye]]] = {}
        for unit in units.values():
            if not by_patient or has_both_eyes([each.eye.side for each in unit]):
                own = [row for each in unit for row in self.groups(each.eye.truth)]
                for row in {r for r in own if r[1] != "Healthy" or own.count(r) == len(unit)}:
                    rows.setdefault(row, []).append(unit)
        return {title: rows[place, title] for place, title in sorted(rows)}

    def answers(self, disease: str) -> list[Answer]:
        """At the threshold for referring. Mild retinopathy is neither positive nor negative."""
        return [
            Answer(truth, found.label, found.probability, id(each), each.eye.person)
            for each in self.tested
            if (found := (each.verdict.consensus or {}).get(disease))
            and (truth := each.eye.truth.labels.get(disease))
            and (truth is Label.ABSENT or each.eye.truth.is_positive(disease))
        ]


def run_trial(eyes: Sequence[Eye], rulebook: Rulebook, site: str, diseases: list[str]) -> Trial:
    """A patient with any image outside `test` calibrates, whatever the table says of the rest."""
    splits = split_by_person([case for eye in eyes for case in eye.cases], named(diseases), SHARES)
    calibrating = {case.person for case in splits[Split.TRAIN] + splits[Split.VALIDATION]}
    calibration = [eye for eye in eyes if eye.person in calibrating]
    proposed = propose(calibration, rulebook, site, eyes[0].camera, diseases)
    test = [eye for eye in eyes if eye.person not in calibrating]
    validation, tested = put_to_test(test, rulebook, proposed)
    nameless = sum(eye.person.startswith("\0") for eye in eyes)
    return Trial(rulebook, validation, len(calibration), tested, nameless)
