from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binom

from app.exchange.coding import GRADES
from app.inference.manifest import Manifest
from app.screening.assessment import Anatomy, Assessment, Quality
from app.screening.criteria import shortfalls
from app.screening.findings import OTHER_ABNORMALITY as OTHER
from app.screening.findings import RETINOPATHY, DecisionRule, Disease, Finding, Label, Severity
from app.screening.progress import GradedEye, progress
from app.screening.rulebook import Rulebook
from app.screening.thresholds import clearing_threshold, referring_rule
from app.screening.trial import KnownEye, propose, put_to_test
from app.screening.truth import Truth
from app.screening.validation import Tally

RULE = DecisionRule(0.4, 0.6)
NAMES = [RETINOPATHY, "glaucoma", OTHER]
BOOK = Rulebook("bundle", "weights", {name: Disease(name, "", "any", RULE) for name in NAMES})


def eye(grade="none", gives=0.1, glaucoma=None, other=0.0):
    """`gives` is retinopathy's probability, and `glaucoma` that of an eye that has it."""
    given = dict(zip(NAMES, (gives, glaucoma or 0.1, other), strict=True))
    scores = {name: (1 - p, p) for name, p in given.items()}
    has = {RETINOPATHY: grade != "none", "glaucoma": glaucoma is not None}
    labels = {name: Label.PRESENT if ill else Label.ABSENT for name, ill in has.items()}
    image = Assessment(None, Quality(0, True), Anatomy(), scores)
    return KnownEye("", None, None, (image,), Truth(labels, GRADES[grade]))


def evidence_of(test, calibration=(), diseases=(RETINOPATHY, OTHER)):
    return put_to_test(test, BOOK, propose(calibration, BOOK, "site", None, diseases))[0]


def findings(*probabilities):
    return [Finding(Label.ABSENT, p) for p in probabilities]


MODERATE = [eye("moderate", 0.9)] * 60


@pytest.mark.parametrize(
    ("grade", "positives", "passes"),
    [
        ("mild", 60, True),
        ("moderate", 61, True),
        ("present", 61, True),
        ("r2", 61, False),
        ("severe", 61, False),
        ("r3", 61, False),
    ],
)
def test_what_one_cleared_eye_costs_depends_on_its_grade(grade, positives, passes):
    evidence = evidence_of([*MODERATE, eye(grade)])
    assert evidence.sensitivity == {RETINOPATHY: Tally(60, positives)}
    assert (shortfalls(evidence) == []) == passes


def test_switching_retinopathy_off_does_not_excuse_clearing_a_severe_eye():
    evidence = evidence_of([eye(glaucoma=0.9)] * 30 + [eye("severe", 0.9)], diseases=["glaucoma"])
    assert shortfalls(evidence) == ["1 of 1 eyes with severe or worse retinopathy would be cleared"]


def test_another_alarm_keeps_an_eye_from_clearing_but_earns_no_sensitivity():
    evidence = evidence_of([*MODERATE, eye("severe", other=0.9)])
    assert (evidence.sensitivity[RETINOPATHY], shortfalls(evidence)) == (Tally(60, 61), [])


def test_false_alarms_cost_only_work():
    evidence = evidence_of([*MODERATE, *[eye(gives=0.9)] * 9, eye()])
    assert (shortfalls(evidence), evidence.clearing.cleared) == ([], Tally(1, 70))


def test_another_abnormality_is_no_disease_of_its_own_and_no_evidence_switches_it_off():
    assert shortfalls(evidence_of([], diseases=[OTHER])) == ["no disease is assessed"]
    book = replace(BOOK, validations=(evidence_of(MODERATE, diseases=[RETINOPATHY]),))
    assert list(book.rules("site", None)) == [RETINOPATHY, OTHER]


@pytest.mark.parametrize(("grade", "means"), [("moderate", "moderate or"), ("present", "any")])
def test_positive_means_what_was_validated(grade, means):
    book = replace(BOOK, validations=(evidence_of([eye(grade, 0.9)] * 30),))
    assert book.positive_means(RETINOPATHY, "site", [None]).startswith(means)
    assert book.positive_means(RETINOPATHY, "elsewhere", [None]) == "any"


def test_stored_evidence_keeps_its_verdict():
    """The first release wrote this manifest, and gave each site the verdict in its name."""
    path = Path(__file__).parents[1] / "releases" / "manifest-1.json"
    manifest = Manifest.model_validate_json(path.read_text())
    book = Rulebook("", manifest.weights_id, manifest.diseases, manifest.validations)
    sites = [evidence.site for evidence in manifest.validations]
    assert len(sites) == 5
    assert [site for site in sites if book.is_validated(site, None)] == ["passed"]
    assert book.too_close_to_clear("passed", None, {"glaucoma": findings(0.39)[0]}) == []


@pytest.mark.parametrize("eyes", [29, 45, 46, 67, 500, 8000])
def test_the_threshold_for_clearing_is_a_tolerance_limit(eyes):
    scores = np.linspace(0.01, 0.3, eyes).tolist()
    rank = 1 + scores.index(clearing_threshold(RULE, findings(*scores), []))
    assert binom.sf(rank - 1, eyes, 0.1) >= 0.95 > binom.sf(rank, eyes, 0.1)


def test_few_eyes_and_severe_eyes_are_given_a_margin():
    assert clearing_threshold(RULE, findings(0.2, 0.9), []) == pytest.approx(1 / 9)
    assert clearing_threshold(RULE, findings(*[0.9] * 99), findings(0.2)) == pytest.approx(1 / 9)
    assert clearing_threshold(RULE, findings(0.9), []) == RULE.threshold


def test_one_outlier_does_not_drag_referrals_under_the_healthy_eyes():
    rule = referring_rule(DecisionRule(0.3, 0.4), findings(0.01, *[0.8] * 24), findings(*[0.2] * 9))
    assert rule == DecisionRule(0.5, 0.5)


def test_on_simulated_archives_fair_models_mostly_pass_and_are_as_sensitive_as_that_claims():
    """Binormal scores of AUC 0.9, for 200 eyes with retinopathy and 55 with glaucoma."""
    rng, passes, sensitivities = np.random.default_rng(0), [], []

    def draw(count, shift=1.8):
        return expit(1.5 * (rng.normal(shift, 1, count) - 0.9)).tolist()

    def archive(thirds):
        return [
            *(eye("moderate", p) for p in draw(55 * thirds)),
            *(eye("severe", p) for p in draw(12 * thirds, 2.9)),
            *(eye(glaucoma=p) for p in draw(18 * thirds)),
            *(eye(gives=p) for p in draw(20 * thirds, 0)),
        ]

    for _ in range(40):
        evidence = evidence_of(archive(2), archive(1), NAMES)
        passes.append(not shortfalls(evidence))
        sensitivities += [tally.right / tally.eyes for tally in evidence.sensitivity.values()]
    assert np.mean(passes) >= 0.75 and np.mean(sensitivities) >= 0.93


def test_progress_counts_the_eyes_that_validation_will():
    found = {RETINOPATHY: Label.PRESENT, OTHER: None}
    graded = [
        GradedEye(str(grades), "P", None, found, {RETINOPATHY: Label.PRESENT}, grades)
        for grades in ({}, {RETINOPATHY: Severity.MILD}, {RETINOPATHY: Severity.MODERATE})
    ]
    [so_far] = progress(graded, [RETINOPATHY, OTHER])
    assert {name: count.eyes for name, count in so_far.positive.items()} == {RETINOPATHY: 2}
