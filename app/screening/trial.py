"""Rule 8: calibrate on some of a site's graded eyes, and count what becomes of the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date

from app.screening.assessment import Assessment, Camera, Side
from app.screening.consensus import consensus, voting
from app.screening.criteria import named
from app.screening.findings import RETINOPATHY, Finding, Label
from app.screening.recommendation import Recommendation, Verdict, judge
from app.screening.rulebook import Rulebook
from app.screening.thresholds import clearing_threshold, referring_rule
from app.screening.truth import Truth
from app.screening.validation import Clearing, Tally, Validation


@dataclass(frozen=True)
class KnownEye:
    """One visit's images, and what a grader who had not seen the machine's answer found."""

    person: str
    side: Side | None
    camera: Camera | None
    images: tuple[Assessment, ...]
    truth: Truth


@dataclass(frozen=True)
class TestedEye:
    eye: KnownEye
    verdict: Verdict
    too_close: Sequence[str]

    @property
    def turned_back(self) -> bool:
        """No image voted, so no disease was assessed."""
        return self.verdict.consensus is None

    @property
    def referred(self) -> bool:
        return self.verdict.recommendation is Recommendation.REFER

    @property
    def cleared(self) -> bool:
        """Once the bundle is validated."""
        return {reason.code for reason in self.verdict.reasons} <= {"not_validated"}

    def is_held_for(self, disease: str) -> bool:
        """Another disease's alarm is luck, and earns this one nothing."""
        finding = (self.verdict.consensus or {}).get(disease)
        return disease in self.too_close or bool(finding and finding.label is not Label.ABSENT)


def propose(
    eyes: Sequence[KnownEye],
    rulebook: Rulebook,
    site: str,
    camera: Camera | None,
    diseases: Sequence[str],
) -> Validation:
    """The site's thresholds, with no evidence yet. Another abnormality keeps the bundle's."""
    own = replace(rulebook, validations=())
    found = [(eye.truth, consensus(voting(eye.images, eye.side), own, site)) for eye in eyes]

    def findings(name: str, wanted: Callable[[Truth, str], bool]) -> list[Finding]:
        return [given[name] for truth, given in found if given and wanted(truth, name)]

    rules, bars = {name: rulebook.diseases[name].rule for name in diseases}, {}
    for name in named(diseases):
        positive = findings(name, Truth.is_positive)
        healthy = findings(name, lambda truth, _: truth.is_healthy(diseases))
        severe = findings(name, lambda truth, its: its == RETINOPATHY and truth.severe)
        rules[name] = referring_rule(rules[name], positive, healthy)
        bars[name] = clearing_threshold(rules[name], positive, severe)
    weights, nothing = rulebook.weights_id, Tally(0, 0)
    return Validation(site, camera, weights, date.today(), rules, {}, nothing, 0, Clearing(bars))


def put_to_test(
    eyes: Sequence[KnownEye], rulebook: Rulebook, proposed: Validation
) -> tuple[Validation, list[TestedEye]]:
    """An eye that the gate turned back is never a success, nor one of the eyes that are needed."""
    book, site, tested = replace(rulebook, validations=(proposed,)), proposed.site, []
    for eye in eyes:
        verdict = judge(eye.images, eye.side, book, site)
        close = book.too_close_to_clear(site, proposed.camera, verdict.consensus or {})
        tested.append(TestedEye(eye, verdict, close))
    judged = [each for each in tested if not each.turned_back]
    healthy = [each for each in tested if each.eye.truth.is_healthy(proposed.rules)]
    clearing = Clearing(
        proposed.clearing.thresholds if proposed.clearing else {},
        cleared=_tally([each.cleared for each in tested]),
        severe_held=_tally([not each.cleared for each in judged if each.eye.truth.severe]),
        from_moderate=any(eye.truth.mild or eye.truth.from_moderate for eye in eyes),
    )
    evidence = replace(
        proposed,
        sensitivity={
            name: _tally([t.is_held_for(name) for t in judged if t.eye.truth.is_positive(name)])
            for name in named(proposed.rules)
        },
        healthy_not_referred=_tally(
            [not each.referred for each in healthy if each.referred or not each.turned_back]
        ),
        eyes_turned_back=len(tested) - len(judged),
        clearing=clearing,
    )
    return evidence, tested


def _tally(right: Sequence[bool]) -> Tally:
    return Tally(sum(right), len(right))
