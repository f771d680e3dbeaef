"""A report as a FHIR R4 DiagnosticReport that contains its Observations."""

from collections.abc import Sequence
from datetime import date, tzinfo
from typing import Any, TypeAlias
from urllib.parse import quote

from app.exchange import wording
from app.exchange.codes import DISEASES, GRADES, INTERPRETATIONS, Envelope, exact_grade, result_id
from app.screening.assessment import Side
from app.screening.dispatch import Completeness, Dispatch
from app.screening.findings import Label, Severity, Urgency
from app.screening.identity import Patient
from app.screening.patient import FELLOW_EYE_MISSING, PatientReport, eye_name, side_of
from app.screening.recommendation import Recommendation
from app.screening.report import Report, standing_labels
from app.screening.review import Review, State
from app.settings import FhirServer

MEDIA_TYPE = "application/fhir+json"

Json: TypeAlias = dict[str, Any]

_SNOMED = "http://snomed.info/sct"
_HL7 = "http://terminology.hl7.org/CodeSystem/"
_PRIORITIES = "http://hl7.org/fhir/request-priority"
_OWN = "urn:retina-screen:"
RESULT_SYSTEM = f"{_OWN}result"
_EYES = {Side.LEFT: "1290031003", Side.RIGHT: "1290032005"}
_OPHTHALMOLOGY = "394594003"
_GLAUCOMA_SUSPECT = ("http://id.who.int/icd/release/11/mms", "9C60")
_OUTDATED = "Outdated: the visit has changed since this review, and awaits another."


def diagnostic_report(
    report: Report,
    site: str,
    zone: tzinfo | None,
    issuer: str | None,
    server: FhirServer | None = None,
) -> Json:
    """`result` is the reviewer's findings once there are any. The models' are always there too."""
    status = _status([report], report.state.final)
    subject: Json = {"display": f"The patient with eye {report.eye_id}"}
    if report.patient_id:
        subject = _subject(Patient(report.patient_id, issuer), None, site, server)
    outcome = _outcome(wording.outcome(report), report.recommendation, report.urgency)
    resource = _resource({"": report}, report.visit.date, zone, subject, status, outcome)
    identifier = {"system": f"{_OWN}visit", "value": f"{site}/{report.eye_id}/{report.visit.date}"}
    return resource | {"identifier": [identifier], "conclusion": wording.conclusion(report, zone)}


def patient_diagnostic_report(
    patient: PatientReport, site: str, zone: tzinfo | None, server: FhirServer | None = None
) -> Json:
    """Both eyes in one report. Each Observation's `bodySite` names its eye."""
    said = wording.verdict(patient.recommendation, patient.urgency)
    whose = Patient(patient.patient_id, patient.issuer, patient.birth_date)
    resource = _resource(
        _numbered(patient.reports),
        patient.date,
        zone,
        _subject(whose, patient.name, site, server),
        _status(patient.reports, patient.final),
        _outcome(said, patient.recommendation, patient.urgency),
    )
    missing = [FELLOW_EYE_MISSING.message] if FELLOW_EYE_MISSING in patient.reasons else []
    eyes = (f"{eye_name(report)}: {wording.conclusion(report, zone)}" for report in patient.reports)
    conclusion = "\n\n".join([f"{said}. {wording.patient_status(patient)}", *missing, *eyes])
    return resource | {
        "identifier": [{"system": RESULT_SYSTEM, "value": result_id(site, whose, patient.date)}],
        "conclusion": conclusion,
    }


def dispatched_report(dispatch: Dispatch, envelope: Envelope, server: FhirServer) -> Json:
    """As the patient's report, with only what rule 12 lets a record system have."""
    status = {
        Completeness.FINAL: "final" if envelope.number == 1 else "amended",
        Completeness.PARTIAL: "partial",
        Completeness.WITHDRAWN: "entered-in-error",
    }[dispatch.completeness]
    outcome = []
    if recommendation := dispatch.recommendation:
        said = wording.verdict(recommendation, dispatch.urgency)
        outcome = _outcome(said, recommendation, dispatch.urgency)
    subject = _subject(dispatch.patient, dispatch.name, envelope.site, server)
    eyes = _numbered(dispatch.reports)
    resource = _resource(eyes, dispatch.date, envelope.zone, subject, status, outcome)
    accession = {
        "type": _concept("Accession number", (f"{_HL7}v2-0203", "ACSN")),
        "system": server.accession_system or _own_system("accession", envelope.site),
    }
    orders = [accession | {"value": number} for number in envelope.accessions]
    resource |= {
        "identifier": [{"system": RESULT_SYSTEM, "value": envelope.result_id}],
        "basedOn": [{"type": "ServiceRequest", "identifier": order} for order in orders],
        "issued": envelope.made_at.isoformat(timespec="seconds"),
        "conclusion": wording.dispatch(dispatch, envelope.number, envelope.zone),
    }
    # FHIR has no empty lists.
    return {name: value for name, value in resource.items() if value}


def _numbered(reports: Sequence[Report]) -> dict[str, Report]:
    return {f"eye{number}-": report for number, report in enumerate(reports, 1)}


def _status(reports: Sequence[Report], final: bool) -> str:
    amended = any(report.review and report.review.number > 1 for report in reports)
    return "preliminary" if not final else "amended" if amended else "final"


def _outcome(text: str, recommendation: Recommendation, urgency: Urgency | None) -> list[Json]:
    urgencies = [_concept(urgency.capitalize(), (_PRIORITIES, urgency))] if urgency else []
    return [_concept(text, (f"{_OWN}recommendation", recommendation)), *urgencies]


def _resource(
    eyes: dict[str, Report],
    day: date,
    zone: tzinfo | None,
    subject: Json,
    status: str,
    outcome: list[Json],
) -> Json:
    """`eyes` are by the prefix of their Observations' ids."""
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
        "code": _concept("Retinal screening", (f"{_OWN}report", "retinal-screening")),
        "result": results,
        "conclusionCode": [*outcome[:1], *{str(d): d for d in diagnoses}.values(), *outcome[1:]],
    }
    if reviews := [r.review for r in eyes.values() if r.review and r.state.reviewed]:
        resource["issued"] = (
            max(review.reviewed_at for review in reviews).astimezone(zone).isoformat()
        )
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
        observation["component"] = [_grade(words, exact_grade(review, disease))]
    if label is None:
        why = "cannot tell" if disease in review.findings else "did not say"
        observation["dataAbsentReason"] = _absent("unknown", f"The reviewer {why}")
    return observation


def _grade(words: str, exactly: Severity | None) -> Json:
    codes = [(_SNOMED, GRADES[exactly])] if exactly in GRADES else []
    value = _concept(words, *codes, (f"{_OWN}grade", words.replace(" ", "-")))
    return {"code": _concept("Grade", (f"{_OWN}component", "grade")), "valueCodeableConcept": value}


def _observation(report: Report, source: str, disease: str, label: Label | None) -> Json:
    eye = [(_SNOMED, _EYES[side])] if (side := side_of(report)) else []
    observation = {
        "resourceType": "Observation",
        "id": _id(report, source, disease),
        "category": [_concept("Imaging", (f"{_HL7}observation-category", "imaging"))],
        "code": _diagnosis(report, disease, Label.PRESENT),
        "bodySite": _concept(f"{wording.eye_side(side)}, id {report.eye_id}", *eye),
    }
    if label:
        code = (f"{_HL7}v3-ObservationInterpretation", INTERPRETATIONS[label])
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
    return _concept(title, *([(_SNOMED, DISEASES[disease])] if disease in DISEASES else []))


def _subject(patient: Patient, name: str | None, site: str, server: FhirServer | None) -> Json:
    """An issuer's id never goes under another's system, where it would be someone else's."""
    issuer, named = patient.issuer, None
    if server:
        named = server.issuer_systems.get(issuer) if issuer else server.patient_system
    identifier = {
        "system": named or _own_system("patient", site, issuer),
        "value": patient.id,
        "assigner": {"display": issuer or site},
    }
    return {"type": "Patient", "identifier": identifier} | ({"display": name} if name else {})


def _own_system(*names: str | None) -> str:
    return _OWN + ":".join(quote(name, safe="") for name in names if name)


def _absent(code: str, text: str) -> Json:
    return _concept(text, (f"{_HL7}data-absent-reason", code))


def _concept(text: str, *codes: tuple[str, str]) -> Json:
    coding = [{"system": system, "code": code} for system, code in codes]
    return {"coding": coding, "text": text} if coding else {"text": text}
