from hypothesis import given
from hypothesis import strategies as st

from app.screening.findings import RETINOPATHY, Label, Severity
from app.screening.grade import Grade
from app.screening.graders import disagreement, most_serious
from app.screening.truth import Truth

SAYINGS = [
    *((label, None) for label in (None, *Label)),
    (Label.ABSENT, Severity.NONE),
    *((Label.PRESENT, severity) for severity in list(Severity)[1:]),
]
grades = st.sampled_from(SAYINGS).map(
    lambda said: Grade(
        {RETINOPATHY: said[0]}, {"image": True}, grades={RETINOPATHY: said[1]} if said[1] else {}
    )
)


def truth(grade):
    severity = grade.grades.get(RETINOPATHY)
    labels = {name: label for name, label in grade.findings.items() if label}
    return Truth(labels, severity and (severity, severity))


@given(grades, grades)
def test_a_second_grade_never_makes_an_eye_easier_to_clear(one, other):
    both = most_serious([one, other])
    both.check([RETINOPATHY], ["image"])
    assert both == most_serious([other, one])
    assert truth(both).is_positive(RETINOPATHY) >= truth(one).is_positive(RETINOPATHY)
    assert truth(both).severe >= truth(one).severe and both.is_urgent >= one.is_urgent
    assert truth(both).is_healthy([RETINOPATHY]) <= truth(one).is_healthy([RETINOPATHY])


@given(grades, grades)
def test_graders_disagree_on_a_finding_or_on_a_grade_that_both_gave(one, other):
    regraded = one.grades and other.grades and one.grades != other.grades
    doubt = disagreement({"A": one, "B": other}, {RETINOPATHY: "Retinopathy"})
    assert bool(doubt) == bool(one.findings != other.findings or regraded)
