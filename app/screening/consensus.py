"""Rule 5: one finding for each disease from all of a visit's images."""

from collections.abc import Sequence
from statistics import fmean

from app.screening.assessment import Anatomy, Assessment, Side
from app.screening.findings import DecisionRule, Finding
from app.screening.rulebook import Rulebook


def other_side(anatomy: Anatomy | None, declared: Side | None) -> Side | None:
    """The side that an image shows, if that is not the declared one."""
    shown = anatomy.laterality if anatomy and declared else None
    return None if shown == declared else shown


def voting(images: Sequence[Assessment], declared: Side | None) -> list[Assessment]:
    return [i for i in images if i.quality.gradable and not other_side(i.anatomy, declared)]


def visit_rules(
    voters: Sequence[Assessment], rulebook: Rulebook, site: str
) -> dict[str, DecisionRule]:
    """Where two kinds of camera took part, each disease gets the more sensitive of their rules."""
    by_camera = [rulebook.rules(site, voter.camera) for voter in voters]
    return {
        name: min(rules, key=lambda rule: (rule.threshold, rule.present_threshold or 0))
        for name in rulebook.diseases
        if (rules := [rules[name] for rules in by_camera if name in rules])
    }


def consensus(
    voters: Sequence[Assessment], rulebook: Rulebook, site: str
) -> dict[str, Finding] | None:
    if not voters:
        return None
    findings = {}
    for name, rule in visit_rules(voters, rulebook, site).items():
        scores = [
            voter.scores[name]
            for voter in voters
            if voter.scores and name in rulebook.rules(site, voter.camera)
        ]
        # fmean sums exactly, so the order of the images cannot move the last digit.
        findings[name] = rule.decide(tuple(map(fmean, zip(*scores, strict=True))))
    return findings


def consistency(
    voters: Sequence[Assessment], rulebook: Rulebook, site: str
) -> dict[str, bool] | None:
    if len(voters) < 2:
        return None
    findings = [rulebook.findings(site, voter) or {} for voter in voters]
    return {
        name: len({found[name].label for found in findings if name in found}) == 1
        for name in visit_rules(voters, rulebook, site)
    }
