"""A report as a FHIR R4 DiagnosticReport that contains its Observations."""

from typing import Any, TypeAlias

from app.exchange import wording
from app.screening.assessment import Side
from app.screening.findings import Label
from app.screening.report import Report, outdated_findings, standing_labels
from app.screening.review import Review

MEDIA_TYPE = "application/fhir+json"

Json: TypeAlias = dict[str, Any]

_SNOMED = "http://snomed.info/sct"
_HL7 = "http://terminology.hl7.org/CodeSystem/"
_DISEASES = {
    "diabetic_retinopathy": "4855003",
    "macular_edema": "37231002",
    "glaucoma": "23986001",
}
_EYES = {Side.LEFT: "1290031003", Side.RIGHT: "1290032005"}
_OPHTHALMOLOGY = "394594003"
_GLAUCOMA_SUSPECT = ("http://id.who.int/icd/release/11/mms", "9C60")
_INTERPRETATIONS = {Label.ABSENT: "NEG", Label.SUSPICIOUS: "E", Label.PRESENT: "POS"}
_OUTDATED = "Outdated: the visit has changed since this review, and awaits another."


def diagnostic_report(report: Report, site: str, issuer: str | None) -> Json:
    """`result` is the reviewer's findings once there are any. The models' are always there too."""
    review = report.review if report.state.reviewed else None
    shared: Json = {
        "status": "final" if review else "preliminary",
        "subject": _subject(report, issuer or site),
        "effectiveDateTime": str(report.visit.date),
    }
    if review and review.number > 1:
        shared["status"] = "amended"
    findings = {name: _by_models(report, name) for name in report.scope.titles}
    observations = [shared | found | {"status": "preliminary"} for found in findings.values()]
    labels = standing_labels(report)
    if review:
        findings = {name: _by_reviewer(report, review, name) for name in report.scope.titles}
        observations += [shared | found for found in findings.values()]
    elif report.review:
        for name, label in outdated_findings(report).items():
            if name in findings:
                found = _by_reviewer(report, report.review, name) | {"note": [{"text": _OUTDATED}]}
                observations.append(shared | found)
                findings[name] = found if labels[name] is label else findings[name]
    resource = shared | {
        "contained": observations,
        "identifier": [{"value": f"{site}/{report.eye_id}/{report.visit.date}"}],
        "category": [_concept("Ophthalmology", (_SNOMED, _OPHTHALMOLOGY))],
        "code": {"text": "Retinal screening"},
        "result": [{"reference": f"#{found['id']}"} for found in findings.values()],
        "conclusion": _conclusion(report),
        "conclusionCode": [
            {"text": wording.RECOMMENDATIONS[report.recommendation]},
            *(_diagnosis(report, n, label) for n, label in labels.items() if label != Label.ABSENT),
        ],
    }
    if review:
        resource["issued"] = review.reviewed_at.isoformat()
        resource["resultsInterpreter"] = [{"display": review.reviewer}]
    return {"resourceType": "DiagnosticReport"} | resource


def _by_models(report: Report, disease: str) -> Json:
    finding = (report.consensus or {}).get(disease)
    observation = _observation(report, "models", disease, finding.label if finding else None)
    observation["device"] = {"display": f"Retina Screen, models {report.model}"}
    if finding:
        probability = {"value": round(finding.probability, 6)}
        observation["component"] = [{"code": {"text": "Probability"}, "valueQuantity": probability}]
    else:
        why = "Not assessed" if report.visit.gradable else "No gradable image"
        observation["dataAbsentReason"] = _absent("not-performed", why)
    return observation


def _by_reviewer(report: Report, review: Review, disease: str) -> Json:
    label = review.findings.get(disease)
    observation = _observation(report, "reviewer", disease, label)
    observation["performer"] = [{"display": review.reviewer}]
    observation["hasMember"] = [{"reference": f"#{_id(report, 'models', disease)}"}]
    if label is None:
        observation["dataAbsentReason"] = _absent("unknown", "The reviewer cannot tell")
    return observation


def _observation(report: Report, source: str, disease: str, label: Label | None) -> Json:
    eye = [(_SNOMED, _EYES[report.laterality])] if report.laterality else []
    observation = {
        "resourceType": "Observation",
        "id": _id(report, source, disease),
        "category": [_concept("Imaging", (f"{_HL7}observation-category", "imaging"))],
        "code": _diagnosis(report, disease, Label.PRESENT),
        "bodySite": _concept(f"{wording.eye_side(report)}, id {report.eye_id}", *eye),
    }
    if label:
        code = (f"{_HL7}v3-ObservationInterpretation", _INTERPRETATIONS[label])
        observation["valueCodeableConcept"] = _concept(label, code)
        observation["interpretation"] = [_concept(label, code)]
    return observation


def _id(report: Report, source: str, disease: str) -> str:
    # A disease's own name may hold characters that an id cannot.
    return f"{source}-{list(report.scope.titles).index(disease) + 1}"


def _diagnosis(report: Report, disease: str, label: Label) -> Json:
    """A suspicion never gets the disease's own code."""
    title = report.scope.titles.get(disease, disease)
    if label is Label.SUSPICIOUS:
        codes = [_GLAUCOMA_SUSPECT] if disease == "glaucoma" else []
        return _concept(f"{title}: suspicious", *codes)
    return _concept(title, *([(_SNOMED, _DISEASES[disease])] if disease in _DISEASES else []))


def _subject(report: Report, assigner: str) -> Json:
    if report.patient_id is None:
        return {"display": f"The patient with eye {report.eye_id}"}
    identifier = {"value": report.patient_id, "assigner": {"display": assigner}}
    return {"type": "Patient", "identifier": identifier}


def _conclusion(report: Report) -> str:
    review, heading = report.review, "Note" if report.state.reviewed else "Note (outdated)"
    note = [f"{heading}: {review.note}"] if review and review.note else []
    verdict = f"{wording.RECOMMENDATIONS[report.recommendation]}. {wording.status(report)}"
    return "\n".join([verdict, *note, *wording.reasons(report), *wording.scope(report)])


def _absent(code: str, text: str) -> Json:
    return _concept(text, (f"{_HL7}data-absent-reason", code))


def _concept(text: str, *codes: tuple[str, str]) -> Json:
    coding = [{"system": system, "code": code} for system, code in codes]
    return {"coding": coding, "text": text} if coding else {"text": text}
