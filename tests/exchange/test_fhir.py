import json
import re

from fhir.resources.R4B.diagnosticreport import DiagnosticReport

from tests.clinician import Clinician
from tests.pictures import photograph


def fhir_of(clinic, eye_id):
    """The checked resource, and its results by their SNOMED code. R4B leaves these as in R4."""
    response = clinic.get(f"/v1/eyes/{eye_id}/report.fhir")
    assert response.headers["content-type"] == "application/fhir+json"
    DiagnosticReport.model_validate_json(response.text)
    report = json.loads(response.text)
    contained = {f"#{found['id']}": found for found in report["contained"]}
    assert set(re.findall(r'"reference": "(.*?)"', response.text)) == contained.keys()
    results = [contained[result["reference"]] for result in report["result"]]
    return report, {code_of(found["code"]): found for found in results}


def code_of(concept):
    return concept["coding"][0]["code"]


def test_a_report_is_preliminary_and_coded(clinic):
    image = photograph(diabetic_retinopathy=0.9, glaucoma=0.5)
    clinic.screen(image, patient_id="P", laterality="L")
    report, results = fhir_of(clinic, "P-L")
    assert (report["status"], report["subject"]["identifier"]["value"]) == ("preliminary", "P")
    values = {code: found["valueCodeableConcept"]["text"] for code, found in results.items()}
    assert values == {"37231002": "absent", "4855003": "present", "23986001": "suspicious"}
    assert {code_of(found["bodySite"]) for found in results.values()} == {"1290031003"}
    assert [code_of(concept) for concept in report["conclusionCode"][1:]] == ["4855003", "9C60"]
    assert "not a certified medical device" in report["conclusion"]


def test_an_ungradable_eye_has_no_value(clinic):
    clinic.screen(photograph(poor=True), eye_id="e")
    results = fhir_of(clinic, "e")[1].values()
    assert len(results) == 3
    assert all("valueCodeableConcept" not in r and "dataAbsentReason" in r for r in results)


def test_it_follows_the_review_while_that_stands(clinic):
    doctor = Clinician(clinic)
    clinic.screen(photograph(glaucoma=0.9), eye_id="e")
    doctor.review("e", "no_referral", findings={"macular_edema": None}, note="Крупный диск")
    report, results = fhir_of(clinic, "e")
    [outcome] = report["conclusionCode"]
    assert (report["status"], code_of(outcome)) == ("final", "no_referral")
    assert results["23986001"]["valueCodeableConcept"]["text"] == "absent"
    assert "dataAbsentReason" in results["37231002"]
    assert "Крупный диск" in report["conclusion"] and "own result: Refer" in report["conclusion"]

    clinic.screen(photograph(1, glaucoma=0.9), eye_id="e")
    report, results = fhir_of(clinic, "e")
    assert report["status"] == "preliminary"
    assert results["23986001"]["valueCodeableConcept"]["text"] == "present"
    doctor.review("e", "refer")
    assert fhir_of(clinic, "e")[0]["status"] == "amended"
