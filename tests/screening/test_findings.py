import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.screening.findings import DecisionRule, Severity

GRADED = DecisionRule(0.4, 0.5, {Severity.MODERATE: 0.3, Severity.SEVERE: 0.2})


@pytest.mark.parametrize(
    ("scores", "label", "grade"),
    [
        ((0.7, 0.2, 0.1, 0), "absent", "none"),
        ((0.55, 0.3, 0.15, 0), "suspicious", "mild"),
        ((0.65, 0, 0.3, 0.05), "suspicious", "moderate"),
        ((0.1, 0.1, 0.55, 0.25), "present", "severe"),
        ((float("nan"),) * 4, "present", "severe"),
    ],
)
def test_the_grade_is_the_worst_whose_threshold_is_reached(scores, label, grade):
    finding = GRADED.decide(scores)
    assert (finding.label, finding.grade) == (label, grade)


@given(st.lists(st.floats(0.001, 1), min_size=4, max_size=4))
def test_grades_are_in_order_and_only_none_is_absent(weights):
    finding = GRADED.decide(tuple(weight / sum(weights) for weight in weights))
    mild, moderate, severe = finding.at_least.values()
    assert finding.probability == mild >= moderate >= severe
    assert (finding.label == "absent") == (finding.grade == "none")


def test_a_bundle_without_grades_gives_none():
    finding = DecisionRule(0.4).decide((0.1, 0.9))
    assert (finding.grade, finding.at_least) == (None, None)
