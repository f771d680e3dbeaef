"""One kind of camera at one site: calibrate on some patients, and test on the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from app.exchange.coding import Split
from app.screening.assessment import Camera
from app.screening.criteria import TEST_SHARE, shortfalls
from app.screening.findings import Label
from app.screening.recommendation import Recommendation, Verdict, judge
from app.screening.rulebook import Rulebook
from app.screening.validation import Tally, Validation
from training.data.splits import split_by_person
from training.evaluation.metrics import Answer
from training.validation.eyes import Eye
from training.validation.thresholds import Probabilities, choose_rules

SHARES = {Split.TEST: TEST_SHARE, Split.VALIDATION: 1 - TEST_SHARE}


@dataclass(frozen=True)
class Tested:
    eye: Eye
    verdict: Verdict

    @property
    def turned_back(self) -> bool:
        """No image voted, so no disease was assessed."""
        return self.verdict.consensus is None

    @property
    def referred(self) -> bool:
        return self.verdict.recommendation is Recommendation.REFER

    def answer(self, disease: str) -> Answer | None:
        truth, finding = self.eye.labels.get(disease), (self.verdict.consensus or {}).get(disease)
        if truth is None or finding is None:
            return None
        return Answer(truth, finding.label, finding.probability, id(self), self.eye.person)


@dataclass(frozen=True)
class Trial:
    validation: Validation
    calibration_eyes: int
    uncalibrated: tuple[str, ...]
    """Diseases that keep the bundle's threshold, for want of calibration eyes."""
    tested: tuple[Tested, ...]
    missing: tuple[str, ...]
    """Empty when the camera is validated."""

    def answers(self, disease: str) -> list[Answer]:
        return [answer for each in self.tested if (answer := each.answer(disease))]


def run_trial(
    eyes: Sequence[Eye], camera: Camera | None, rulebook: Rulebook, site: str, diseases: list[str]
) -> Trial:
    calibration, test = _divide(eyes, diseases)
    unbiased = replace(rulebook, validations=())
    found = _probabilities(_judged(calibration, unbiased, site), diseases)
    rules = choose_rules({name: rulebook.diseases[name].rule for name in diseases}, found)
    proposed = Validation(site, camera, rulebook.weights_id, date.today(), rules, {}, Tally(0, 0))
    tested = _judged(test, replace(rulebook, validations=(proposed,)), site)
    validation = _with_evidence(proposed, tested)
    missing = shortfalls(validation)
    if nameless := sum(eye.person.startswith("\0") for eye in eyes):
        missing.append(
            f"{nameless} eyes have no patient, so the test may share patients with calibration "
            "or training: fill in the column `patient`"
        )
    uncalibrated = tuple(name for name in diseases if not found[name].suffice)
    return Trial(validation, len(calibration), uncalibrated, tuple(tested), tuple(missing))


def _divide(eyes: Sequence[Eye], diseases: list[str]) -> tuple[list[Eye], list[Eye]]:
    """A patient with any image outside `test` calibrates, whatever the table says of the rest."""
    splits = split_by_person([case for eye in eyes for case in eye.cases], diseases, SHARES)
    calibrating = {case.person for case in splits[Split.TRAIN] + splits[Split.VALIDATION]}
    return (
        [eye for eye in eyes if eye.person in calibrating],
        [eye for eye in eyes if eye.person not in calibrating],
    )


def _judged(eyes: Sequence[Eye], rulebook: Rulebook, site: str) -> list[Tested]:
    return [Tested(eye, judge(eye.images, eye.side, rulebook, site)) for eye in eyes]


def _probabilities(judged: Sequence[Tested], diseases: list[str]) -> dict[str, Probabilities]:
    graded = [(each.eye, found) for each in judged if (found := each.verdict.consensus)]
    return {
        name: Probabilities(
            [found[name].probability for eye, found in graded if eye.has(name)],
            [found[name].probability for eye, found in graded if eye.is_healthy(diseases)],
        )
        for name in diseases
    }


def _with_evidence(validation: Validation, tested: Sequence[Tested]) -> Validation:
    """An eye that the gate turned back is never a success, nor one of the eyes that rule 8 needs.

    If that has a healthy eye referred, it counts against the bundle.
    """
    diseases, sensitivity = list(validation.rules), {}
    for name in diseases:
        found = [a.said for t in tested if t.eye.has(name) and (a := t.answer(name))]
        sensitivity[name] = Tally(sum(label is not Label.ABSENT for label in found), len(found))
    healthy = [
        t for t in tested if t.eye.is_healthy(diseases) and (t.referred or not t.turned_back)
    ]
    return replace(
        validation,
        sensitivity=sensitivity,
        healthy_not_referred=Tally(sum(not each.referred for each in healthy), len(healthy)),
        eyes_turned_back=sum(each.turned_back for each in tested),
    )
