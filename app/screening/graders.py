"""Two blind grades of the same images."""

from collections.abc import Mapping, Sequence

from app.screening.findings import Label, Severity, Urgency
from app.screening.grade import Grade
from app.screening.review import GRADERS_DISAGREE, Doubt

_BY_SERIOUSNESS = (Label.ABSENT, None, Label.SUSPICIOUS, Label.PRESENT)


def disagreement(grades: Mapping[str, Grade], titles: Mapping[str, str]) -> Doubt | None:
    """`grades` is by grader. What one of them left unsaid is no disagreement."""
    differences = []
    for name, title in titles.items():
        said = {who: grade for who, grade in grades.items() if name in grade.findings}
        labels = {grade.findings[name] for grade in said.values()}
        severities = {grade.grades[name] for grade in said.values() if name in grade.grades}
        if len(labels) > 1 or len(severities) > 1:
            views = "; ".join(f"{grade.says(name)} ({who})" for who, grade in said.items())
            differences.append(f"{title}: {views}.")
    if not differences:
        return None
    return Doubt(GRADERS_DISAGREE, " ".join(["Blind grades disagree.", *differences]))


def most_serious(grades: Sequence[Grade]) -> Grade:
    """What the models are held to. To leave disputed eyes out would test them on easy ones."""
    if len(grades) == 1:
        return grades[0]
    findings = {
        name: max(
            (g.findings[name] for g in grades if name in g.findings), key=_BY_SERIOUSNESS.index
        )
        for grade in grades
        for name in grade.findings
    }
    worst = {name: _worst(grades, name) for name in findings}
    return Grade(
        findings,
        {image: any(grade.gradable[image] for grade in grades) for image in grades[0].gradable},
        grades={name: severity for name, severity in worst.items() if severity},
        urgency=Urgency.URGENT if any(grade.is_urgent for grade in grades) else None,
    )


def _worst(grades: Sequence[Grade], disease: str) -> Severity | None:
    given = ((g.grades | g.at_most).get(disease) for g in grades)
    worst = max(filter(None, given), key=lambda severity: severity.rank, default=None)
    # A finding with no grade may be worse than another grader's mild.
    ungraded = any(
        g.findings.get(disease) is not Label.ABSENT and disease not in g.grades for g in grades
    )
    return None if ungraded and worst in (Severity.NONE, Severity.MILD) else worst
