from datetime import UTC, datetime

from hypothesis import given
from hypothesis import strategies as st

from app.screening.recommendation import Recommendation, Verdict
from app.screening.review import Doubt, Review, State, conclude

FINAL = st.sampled_from([Recommendation.REFER, Recommendation.RETAKE, Recommendation.NO_REFERRAL])
REVIEWS = st.builds(
    lambda final, current: Review({}, {}, 1, final, "", "", datetime.now(UTC), current),
    FINAL,
    st.booleans(),
)


@given(st.sampled_from(Recommendation), st.none() | REVIEWS, st.booleans())
def test_only_a_standing_review_ends_a_referral_or_a_doubt(machine, review, doubted):
    doubts = (Doubt("graded_positive", ""),) if doubted else ()
    outcome = conclude(Verdict(None, None, machine, ()), review, doubts)
    assert outcome.urgency is None or outcome.recommendation is Recommendation.REFER
    if review and review.current and not doubted:
        assert outcome.state.reviewed and outcome.recommendation is review.recommendation
    elif Recommendation.REFER in (machine, review and review.recommendation):
        assert (outcome.recommendation, outcome.state) == (Recommendation.REFER, State.OPEN)
    elif review or doubted:
        assert outcome.state is State.OPEN
        assert outcome.recommendation is not Recommendation.NO_REFERRAL
    else:
        assert outcome.recommendation is machine
