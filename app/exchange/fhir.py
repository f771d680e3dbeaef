"""A report as a FHIR R4 DiagnosticReport that contains its Observations."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from app.exchange import wording
from app.screening.assessment import Side
from app.screening.findings import Label, Severity, Urgency
from app.screening.patient import FELLOW_EYE_MISSING, PatientReport, eye_name
from app.screening.recommendation import Recommendation
from app.screening.report import Report, standing_labels
from app.screening.review import Review, State

MEDIA_TYPE = "application/fhir+json"

Json: TypeAlias = dict[str, Any]

_SNOMED = "http://snomed.info/sct"
_HL7 = "http://terminology.hl7.org/CodeSystem/"
_DISEASES = {
    "diabetic_retinopathy": "4855003",
    "macular_edema": "37231002",
    "glaucoma": "23986001",
}
_GRADES: dict[Severity | None, str] = {
    Severity.MILD: "312903003",
    Severity.MODERATE: "312904009",
    Severity.SEVERE: "312905005",
    Severity.PROLIFERATIVE: "59276001",
}
"""From the value set Level of Severity of Retinopathy Findings, 2.16.840.1.113883.3.526.3.1283."""
_PRIORITIES = "http://hl7.org/fhir/request-priority"
_OWN = "urn:retina-screen:"
_EYES = {Side.LEFT: "1290031003", Side.RIGHT: "1290032005"}
_OPHTHALMOLOGY = "394594003"
_GLAUCOMA_SUSPECT = ("http://id.who.int/icd/release/11/mms", "9C60")
_INTERPRETATIONS = {Label.ABSENT: "NEG", Label.SUSPICIOUS: "E", Label.PRESENT: "POS"}
_OUTDATED = "Outdated: the visit has changed since this review, and awaits another."


def diagnostic_report(report: Report, site: str, issuer: str | None) -> Json:
    """`result` is the reviewer's findings once there are any. The models' are always there too."""
    status = _status([report], report.state.final)
    subject = _subject(report.patient_id, issuer or site) or {
        "display": f"The patient with eye {report.eye_id}"
    }
    outcome = _outcome(wording.outcome(report), report.recommendation, report.urgency)
    resource = _resource({"": report}, subject, status, outcome)
    identifier = {"value": f"{site}/{report.eye_id}/{report.visit.date}"}
    return resource | {"identifier": [identifier], "conclusion": _conclusion(report)}


def patient_diagnostic_report(patient: PatientReport, site: str) -> Json:
    """Both eyes in one report. Each Observation's `bodySite` names its eye."""
    said = wording.verdict(patient.recommendation, patient.urgency)
    subject = _subject(patient.patient_id, patient.issuer or site)
    resource = _resource(
        {f"eye{number}-": report for number, report in enumerate(patient.reports, 1)},
        subject | ({"display": patient.name} if patient.name else {}),
        _status(patient.reports, patient.final),
        _outcome(said, patient.recommendation, patient.urgency),
    )
    missing = [FELLOW_EYE_MISSING.message] if FELLOW_EYE_MISSING in patient.reasons else []
    eyes = (f"{eye_name(report)}: {_conclusion(report)}" for report in patient.reports)
    conclusion = "\n\n".join([f"{said}. {wording.patient_status(patient)}", *missing, *eyes])
    whose = "/".join(filter(None, (site, "patients", patient.issuer, patient.patient_id)))
    return resource | {
        "identifier": [{"value": f"{whose}/{patient.date}"}],
        "conclusion": conclusion,
    }


def _status(reports: Sequence[Report], final: bool) -> str:
    amended = any(report.review and report.review.number > 1 for report in reports)
    return "preliminary" if not final else "amended" if amended else "final"


def _outcome(text: str, recommendation: Recommendation, urgency: Urgency | None) -> list[Json]:
    urgencies = [_concept(urgency.capitalize(), (_PRIORITIES, urgency))] if urgency else []
    return [_concept(text, (f"{_OWN}recommendation", recommendation)), *urgencies]


def _resource(eyes: dict[str, Report], subject: Json, status: str, outcome: list[Json]) -> Json:
    """`eyes` are by the prefix of their Observations' ids."""
    day = next(iter(eyes.values())).visit.date
    shared: Json = {"subject": subject, "effectiveDateTime": str(day)}
    observations, results, diagnoses = [], [], []
    for prefix, report in eyes.items():
        every, standing = _observations(report, prefix)
        observations += [shared | found for found in every]
        results += [{"reference": f"#{found['id']}"} for found in standing]
        labels = standing_labels(report).items()
        diagnoses += [_diagnosis(report, n, label) for n, label in labels if label != Label.ABSENT]
    resource = shared | {
        "status": status,
        "contained": observations,
        "category": [_concept("Ophthalmology", (_SNOMED, _OPHTHALMOLOGY))],
        "code": {"text": "Retinal screening"},
        "result": results,
        "conclusionCode": [outcome[0], *{str(d): d for d in diagnoses}.values(), *outcome[1:]],
    }
    if reviews := [r.review for r in eyes.values() if r.review and r.state.reviewed]:
        resource["issued"] = max(review.reviewed_at for review in reviews).isoformat()
        reviewers = dict.fromkeys(review.reviewer for review in reviews)
        resource["resultsInterpreter"] = [{"display": reviewer} for reviewer in reviewers]
    return {"resourceType": "DiagnosticReport"} | resource


def _observations(report: Report, prefix: str) -> tuple[list[Json], list[Json]]:
    """All of an eye's, and the one that stands for each disease."""
    status = "final" if report.state is State.CLEARED else "preliminary"
    standing = {
        name: _by_models(report, name, prefix) | {"status": status} for name in report.titles
    }
    every, labels = list(standing.values()), standing_labels(report)
    if (review := report.review) is None:
        return every, every
    for name in report.titles:
        found = _by_reviewer(report, review, name, prefix)
        found["status"] = _status([report], report.state.reviewed)
        if not report.state.reviewed:
            if name not in review.positives:
                continue
            found["note"] = [{"text": _OUTDATED}]
        every.append(found)
        if report.state.reviewed or labels[name] is review.findings[name]:
            standing[name] = found
    return every, list(standing.values())


def _by_models(report: Report, disease: str, prefix: str) -> Json:
    finding = (report.consensus or {}).get(disease)
    label = finding.label if finding else None
    observation = _observation(report, f"{prefix}models", disease, label)
    observation["device"] = {"display": f"Retina Screen, models {report.model}"}
    if finding:
        probability = {"value": round(finding.probability, 6)}
        observation["component"] = [{"code": {"text": "Probability"}, "valueQuantity": probability}]
        if finding.grade:
            # The models' `severe` includes proliferative, which no code of the value set says.
            exact = finding.label is Label.PRESENT and finding.grade is not Severity.SEVERE
            words = finding.grade_in_words or ""
            observation["component"].append(_grade(words, finding.grade if exact else None))
    else:
        why = "Not assessed" if report.visit.gradable else "No gradable image"
        observation["dataAbsentReason"] = _absent("not-performed", why)
    return observation


def _by_reviewer(report: Report, review: Review, disease: str, prefix: str) -> Json:
    label = review.findings.get(disease)
    observation = _observation(report, f"{prefix}reviewer", disease, label)
    observation["performer"] = [{"display": review.reviewer}]
    observation["hasMember"] = [{"reference": f"#{_id(report, f'{prefix}models', disease)}"}]
    if words := review.grade_of(disease):
        exact = label is Label.PRESENT and disease not in review.at_most
        observation["component"] = [_grade(words, review.grades[disease] if exact else None)]
    if label is None:
        why = "cannot tell" if disease in review.findings else "did not say"
        observation["dataAbsentReason"] = _absent("unknown", f"The reviewer {why}")
    return observation


def _grade(words: str, exactly: Severity | None) -> Json:
    codes = [(_SNOMED, _GRADES[exactly])] if exactly in _GRADES else []
    value = _concept(words, *codes, (f"{_OWN}grade", words.replace(" ", "-")))
    return {"code": {"text": "Grade"}, "valueCodeableConcept": value}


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
    return f"{source}-{list(report.titles).index(disease) + 1}"


def _diagnosis(report: Report, disease: str, label: Label) -> Json:
    """A suspicion never gets the disease's own code."""
    title = report.titles.get(disease, disease)
    if label is Label.SUSPICIOUS:
        codes = [_GLAUCOMA_SUSPECT] if disease == "glaucoma" else []
        return _concept(f"{title}: suspicious", *codes)
    return _concept(title, *([(_SNOMED, _DISEASES[disease])] if disease in _DISEASES else []))


def _subject(patient_id: str | None, assigner: str) -> Json:
    identifier = {"value": patient_id, "assigner": {"display": assigner}}
    return {"type": "Patient", "identifier": identifier} if patient_id else {}


def _conclusion(report: Report) -> str:
    review, heading = report.review, "Note" if report.state.reviewed else "Note (outdated)"
    note = [f"{heading}: {review.note}"] if review and review.note else []
    verdict = f"{wording.outcome(report)}. {wording.status(report)}"
    return "\n".join([verdict, *note, *wording.reasons(report), *wording.scope(report)])


def _absent(code: str, text: str) -> Json:
    return _concept(text, (f"{_HL7}data-absent-reason", code))


def _concept(text: str, *codes: tuple[str, str]) -> Json:
    coding = [{"system": system, "code": code} for system, code in codes]
    return {"coding": coding, "text": text} if coding else {"text": text}
