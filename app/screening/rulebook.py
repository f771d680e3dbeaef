"""How one bundle's scores are to be judged. It is kept with them, and so outlives the bundle."""

from collections.abc import Iterable
from dataclasses import dataclass

from app.screening.assessment import Assessment, Camera
from app.screening.criteria import named, shortfalls
from app.screening.findings import (
    OTHER_ABNORMALITY,
    RETINOPATHY,
    DecisionRule,
    Disease,
    Finding,
    Label,
)
from app.screening.validation import Validation, referable_probability


@dataclass(frozen=True)
class Rulebook:
    bundle_id: str
    weights_id: str
    diseases: dict[str, Disease]
    validations: tuple[Validation, ...] = ()

    def validation(self, site: str, camera: Camera | None) -> Validation | None:
        """The newest evidence on these very weights, whether or not it is enough."""
        wanted = (site, camera, self.weights_id)
        found = [v for v in self.validations if (v.site, v.camera, v.weights) == wanted]
        return max(reversed(found), key=lambda validation: validation.tested_on, default=None)

    def is_validated(self, site: str, camera: Camera | None) -> bool:
        validation = self.validation(site, camera)
        return bool(validation and not shortfalls(validation) and named(self.rules(site, camera)))

    def rules(self, site: str, camera: Camera | None) -> dict[str, DecisionRule]:
        """The decision rule of each disease that the site assesses.

        No site can switch another abnormality off.
        """
        validation = self.validation(site, camera)
        return {
            name: validation.rules.get(name, disease.rule) if validation else disease.rule
            for name, disease in self.diseases.items()
            if not validation or name in validation.rules or name == OTHER_ABNORMALITY
        }

    def positive_means(self, name: str, site: str, cameras: Iterable[Camera | None]) -> str:
        """It claims no more than the site's evidence was counted on."""
        evidence = (self.validation(site, camera) for camera in cameras)
        if name == RETINOPATHY and any(
            each and each.clearing and each.clearing.from_moderate for each in evidence
        ):
            return (
                "moderate or worse retinopathy, which is what was validated here. "
                "Mild retinopathy may be reported, but may also be missed"
            )
        return self.diseases[name].positive_means

    def findings(self, site: str, assessment: Assessment) -> dict[str, Finding] | None:
        if assessment.scores is None:
            return None
        rules = self.rules(site, assessment.camera)
        return {name: rule.decide(assessment.scores[name]) for name, rule in rules.items()}

    def too_close_to_clear(
        self, site: str, camera: Camera | None, findings: dict[str, Finding]
    ) -> list[str]:
        """The diseases that were not found, and yet are not under the threshold for clearing."""
        validation = self.validation(site, camera)
        bars = validation.clearing.thresholds if validation and validation.clearing else {}
        return [
            name
            for name, finding in findings.items()
            if finding.label is Label.ABSENT
            and name in bars
            and not referable_probability(finding) < bars[name]
        ]
