from datetime import UTC, date, datetime

from hypothesis import given
from hypothesis import strategies as st

from app.screening.assessment import Anatomy, Assessment, Quality, Side
from app.screening.dispatch import History, dispatch_of
from app.screening.identity import Identity, Patient
from app.screening.image import ImageResult
from app.screening.patient import report_patient
from app.screening.priority import rank_of
from app.screening.recommendation import Recommendation
from app.screening.report import Visit, report_visit
from app.screening.review import Doubt, FellowEye, Review, Surroundings
from app.screening.rulebook import Rulebook
from app.screening.validation import Tally
from tests.bundles import GRADED_CATALOGUE, GRADED_RULES, evidence

DR, OTHER = "diabetic_retinopathy", "other_abnormality"
PASSED = evidence(
    weights="w", rules=GRADED_RULES, sensitivity=dict.fromkeys(GRADED_RULES, Tally(48, 50))
)
RULEBOOK = Rulebook("b", "w", GRADED_CATALOGUE, (PASSED,))


def image(grade, abnormal):
    scores = dict.fromkeys(GRADED_CATALOGUE, (1.0, 0.0)) | {OTHER: (1 - abnormal, abnormal)}
    scores[DR] = tuple(float(grade == each) for each in range(4))
    return Assessment(None, Quality(0.1, True), Anatomy(), scores)


POOR = Assessment(None, Quality(0.9, False), Anatomy())
IMAGES = st.lists(
    st.sampled_from([image(0, 0), POOR]) | st.builds(image, st.integers(0, 3), st.integers(0, 1)),
    min_size=1,
    max_size=4,
)
REVIEWS = st.none() | st.builds(
    lambda final, *flags: Review({}, {}, 1, final, "", "", datetime.now(UTC), *flags),
    st.sampled_from([Recommendation.REFER, Recommendation.RETAKE, Recommendation.NO_REFERRAL]),
    st.booleans(),
    st.booleans(),
)
DOUBTS = st.just(()) | st.builds(lambda u: (Doubt("graded_positive", "", urgent=u),), st.booleans())
AROUND = st.builds(Surroundings, st.booleans(), st.booleans(), st.sampled_from(FellowEye))


def report(images, *more, side=Side.LEFT):
    results = [ImageResult(str(n), "", each) for n, each in enumerate(images)]
    eye = Identity(None, "P", side)
    return report_visit(Visit("default", eye, date(2026, 3, 25), 1, RULEBOOK, results, *more))


@given(IMAGES, IMAGES)
def test_no_image_of_either_eye_is_hidden_by_the_others(left, right):
    patient = report_patient(Patient("P"), None, [report(left), report(right, side=Side.RIGHT)])
    scores = [each.scores for each in left + right if each.scores]
    assert (patient.urgency == "urgent") == any(each[DR][3] for each in scores)
    if any(each[OTHER][1] or not each[DR][0] for each in scores):
        assert patient.recommendation in ("refer", "review") and not dispatch_of(
            patient, History.ALL, told=False
        )


@given(IMAGES, REVIEWS, DOUBTS, AROUND, st.booleans())
def test_every_visit_has_a_rank_and_only_an_urgent_one_leads_from_an_archive(
    images, review, doubts, around, old
):
    found = report(images, review, doubts, around)
    rank = rank_of(found, old=old)
    assert rank.recommendation is found.recommendation or rank.alone
    if old and rank.priority <= rank_of(report([image(0, 0)])).priority:
        assert found.urgency == "urgent" and review.imported
