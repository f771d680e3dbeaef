"""The worklist's order."""

from dataclasses import dataclass

from app.screening.findings import Urgency
from app.screening.recommendation import Recommendation
from app.screening.report import Report
from app.screening.review import FellowEye, State

REFER, RETAKE, REVIEW, NO_REFERRAL = Recommendation


@dataclass(frozen=True)
class Rank:
    """A stretch of the worklist, and what a visit needs to stand in it."""

    priority: int
    """The lowest comes first. It is stored, so a change needs a migration."""
    recommendation: Recommendation
    needs: frozenset[str]

    @property
    def alone(self) -> bool:
        """Its visits need a person only to say why the fellow eye is missing."""
        return "alone" in self.needs


RANKS = {
    priority: Rank(priority, recommendation, frozenset(needs.split()))
    for priority, recommendation, needs in (
        (-40, REFER, "urgent"),
        (-35, REFER, "urgent alone"),
        (-30, REFER, "urgent old urgent_in_history"),
        (-20, REFER, "other_abnormality"),
        (-10, REVIEW, "other_abnormality"),
        (0, REFER, ""),
        (5, REFER, "alone"),
        (10, RETAKE, ""),
        (20, REVIEW, ""),
        (22, REVIEW, "alone"),
        (25, REVIEW, "only_unvalidated"),
        (30, NO_REFERRAL, ""),
        (60, REFER, "old urgent"),
        (80, REFER, "old other_abnormality"),
        (90, REVIEW, "old other_abnormality"),
        (100, REFER, "old"),
        (110, RETAKE, "old"),
        (120, REVIEW, "old"),
        (125, REVIEW, "old only_unvalidated"),
        (130, NO_REFERRAL, "old"),
    )
}


def rank_of(report: Report, *, old: bool = False) -> Rank:
    """The first of the ranks that fit it most closely. An `old` visit came from an archive."""
    codes = {reason.code for reason in report.reasons}
    settled = report.state in (State.CLEARED, State.REVIEWED) and report.recommendation != RETAKE
    alone = settled and report.fellow_eye is FellowEye.MISSING and not old
    traits = {
        "urgent": report.urgency is Urgency.URGENT,
        "only_unvalidated": codes == {"not_validated"},
        "alone": alone,
        "old": old,
    }
    has = {name for name, true in traits.items() if true} | (set() if settled else codes)
    wanted = REVIEW if alone and report.recommendation is NO_REFERRAL else report.recommendation
    fitting = (r for r in RANKS.values() if r.recommendation is wanted and r.needs <= has)
    return max(fitting, key=lambda rank: len(rank.needs))
