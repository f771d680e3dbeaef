from dataclasses import replace
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.screening.assessment import Anatomy, Assessment, Camera, Quality, Side
from app.screening.criteria import shortfalls, wilson_lower_bound
from app.screening.findings import DecisionRule
from app.screening.identity import Identity
from app.screening.image import ImageResult
from app.screening.recommendation import judge
from app.screening.report import Visit, report_visit
from app.screening.rulebook import Rulebook
from app.screening.validation import Clearing, Tally
from tests.bundles import CATALOGUE, RULE, evidence

WIDE, NARROW = Camera.ULTRA_WIDEFIELD, Camera.CONVENTIONAL
LEFT, RIGHT = Side.LEFT, Side.RIGHT
EVIDENCE = evidence(camera=WIDE, weights="w")
POOR = Assessment(WIDE, Quality(0.9, False), Anatomy())


def image(glaucoma=0.1, side=None, camera=WIDE):
    scores = dict.fromkeys(CATALOGUE, (0.9, 0.1)) | {"glaucoma": (1 - glaucoma, glaucoma)}
    return Assessment(camera, Quality(0.1, True), Anatomy(side), scores)


def verdict(images, declared=LEFT, validations=(EVIDENCE,)):
    return judge(images, declared, Rulebook("b", "w", CATALOGUE, validations), "default")


@pytest.mark.parametrize(
    ("images", "recommendation", "codes"),
    [
        ([image()], "no_referral", []),
        ([image(), POOR, POOR], "no_referral", []),
        ([image(0.9)], "refer", ["finding_present"]),
        ([image(0.5)], "refer", ["finding_suspicious"]),
        ([image(0.9), image(0.1)], "refer", ["finding_suspicious", "findings_disagree"]),
        ([image(0.5), image(0.1)], "review", ["findings_disagree"]),
        ([], "retake", ["no_gradable_image"]),
        ([POOR] * 2, "retake", ["no_gradable_image"]),
        ([POOR] * 3, "refer", ["repeatedly_ungradable", "no_gradable_image"]),
        ([image(), *[POOR] * 3], "review", ["mostly_ungradable"]),
        ([image(), image(), *[POOR] * 3], "no_referral", []),
        ([image(0.9, RIGHT)], "review", ["side_mismatch"]),
        ([image(side=LEFT), image(0.9, RIGHT)], "review", ["sides_disagree", "side_mismatch"]),
        ([image(camera=NARROW)], "review", ["not_validated"]),
        ([image(), image(camera=NARROW)], "review", ["not_validated"]),
        ([image(0.9, camera=NARROW)], "refer", ["finding_present", "not_validated"]),
    ],
)
def test_the_first_recommendation_that_applies_with_every_reason(images, recommendation, codes):
    found = verdict(images)
    assert (found.recommendation, [r.code for r in found.reasons]) == (recommendation, codes)


def test_consensus_is_the_mean_of_the_images_that_vote():
    found = verdict([image(0.2), image(0.3, LEFT), image(1.0, RIGHT), POOR])
    assert found.consensus["glaucoma"].probability == pytest.approx(0.25)
    assert found.consistency == dict.fromkeys(CATALOGUE, True)
    assert verdict([image(), image(side=RIGHT)]).consistency is None
    assert verdict([image(side=RIGHT), POOR]).consensus is None


def test_with_no_declared_side_both_sides_vote_and_need_review():
    found = verdict([image(0.1, LEFT), image(0.3, RIGHT)], declared=None)
    assert found.consensus["glaucoma"].probability == pytest.approx(0.2)
    assert [reason.code for reason in found.reasons] == ["sides_disagree"]


def test_an_eye_between_the_thresholds_for_clearing_and_referring_is_reviewed():
    careful = [replace(EVIDENCE, clearing=Clearing({"glaucoma": 0.2}))]
    assert verdict([image(0.15)], LEFT, careful).recommendation == "no_referral"
    close = verdict([image(0.3)], LEFT, careful)
    assert (close.recommendation, close.reasons[0].code) == ("review", "too_close_to_clear")


def test_two_cameras_are_judged_by_the_more_sensitive_rule():
    lenient = replace(EVIDENCE, camera=NARROW, rules=dict.fromkeys(CATALOGUE, DecisionRule(0.9)))
    assert verdict([image(0.7, camera=NARROW)], LEFT, [lenient]).recommendation == "no_referral"
    both = verdict([image(0.7), image(0.7, camera=NARROW)], LEFT, [EVIDENCE, lenient])
    assert both.recommendation == "refer"


@pytest.mark.parametrize(
    "change",
    [
        {"site": "elsewhere"},
        {"weights": "older"},
        {"camera": NARROW},
        {"rules": {}},
        {"rules": {"another_disease": RULE}, "sensitivity": {"another_disease": Tally(50, 50)}},
        {"sensitivity": {}},
    ],
)
def test_other_or_weak_evidence_clears_no_eye(change):
    assert verdict([image()], LEFT, [replace(EVIDENCE, **change)]).recommendation == "review"


@pytest.mark.parametrize(
    ("positive", "healthy", "missed"),
    [
        (Tally(28, 30), Tally(33, 40), None),
        (Tally(85, 100), Tally(25, 30), None),
        (Tally(29, 29), Tally(40, 40), "29 positive eyes"),
        (Tally(84, 100), Tally(40, 40), "under 85%"),
        (Tally(27, 30), Tally(40, 40), "bound"),
        (Tally(30, 30), Tally(29, 29), "29 healthy eyes"),
        (Tally(30, 30), Tally(32, 40), "82.5%"),
    ],
)
def test_validation_criteria(positive, healthy, missed):
    found = shortfalls(
        evidence(
            rules={"glaucoma": RULE},
            sensitivity={"glaucoma": positive},
            healthy_not_referred=healthy,
        )
    )
    assert [missed in shortfall for shortfall in found] == ([True] if missed else [])


@given(st.integers(1, 500), st.floats(0, 1))
def test_the_wilson_bound_solves_its_equation(eyes, share):
    right = round(share * eyes)
    bound = wilson_lower_bound(Tally(right, eyes))
    assert bound <= right / eyes + 1e-12
    variance = bound * (1 - bound) / eyes
    assert (right / eyes - bound) ** 2 == pytest.approx(1.959964**2 * variance, abs=1e-9)


IMAGES = st.lists(
    st.just(POOR)
    | st.builds(image, st.floats(0, 1), st.sampled_from([None, *Side]), st.sampled_from(Camera)),
    max_size=6,
)


@given(IMAGES, st.randoms())
def test_order_changes_nothing(images, random):
    assert verdict(random.sample(images, len(images))) == verdict(images)


@given(IMAGES)
def test_an_eye_is_cleared_only_if_every_graded_image_is_negative(images):
    assert verdict(images, validations=()).recommendation != "no_referral"
    if verdict(images).recommendation == "no_referral":
        assert max(i.scores["glaucoma"][1] for i in images if i.scores) <= RULE.threshold


@pytest.mark.parametrize(
    ("eye_id", "shown", "recommendation"),
    [
        ("P-L", image(side=RIGHT), "review"),
        ("P-L", image(0.9, RIGHT), "refer"),
        ("P-L", image(side=LEFT), "no_referral"),
        ("P", image(side=RIGHT), "no_referral"),
    ],
)
def test_an_eye_is_not_cleared_against_the_side_in_its_id(eye_id, shown, recommendation):
    rulebook, results = Rulebook("b", "w", CATALOGUE, (EVIDENCE,)), [ImageResult("i", "f", shown)]
    visit = Visit("default", Identity(eye_id), date(2026, 3, 25), 1, rulebook, results)
    assert report_visit(visit).recommendation == recommendation
