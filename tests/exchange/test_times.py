"""Whatever a person reads gives its times on the site's clock."""

from datetime import datetime
from zoneinfo import ZoneInfo

from tests.clinician import Clinician
from tests.paper import printed
from tests.pictures import photograph

ZONE = "Asia/Kolkata"


def test_every_export_has_the_reviews_time_as_the_page_has_it(open_clinic):
    doctor = Clinician(clinic := open_clinic(site_time_zones={"default": ZONE}))
    clinic.screen(photograph(), patient_id="P", laterality="L")
    signed = doctor.review("P-L", "no_referral").json()["review"]["reviewed_at"]
    local = datetime.fromisoformat(signed).astimezone(ZoneInfo(ZONE))
    texts = [doctor.get("/eyes/P-L").text]
    for whose in ("/v1/eyes/P-L", "/v1/patients/P"):
        resource = doctor.get(f"{whose}/report.fhir").json()
        assert resource["issued"] == local.isoformat()
        texts += [resource["conclusion"], printed(doctor.get(f"{whose}/report.pdf").content)]
    for text in texts:
        assert f"{local:%Y-%m-%d %H:%M} IST" in text and "UTC" not in text
    assert local.isoformat(timespec="seconds") in doctor.get("/v1/worklist.csv", show="all").text
