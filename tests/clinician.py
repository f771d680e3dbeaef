"""A clinician at work, through the API."""

from urllib.parse import quote

from tests.pictures import DISEASES


class Clinician:
    def __init__(self, clinic, site="default", name=None):
        self.client, self.headers = clinic.client, clinic.headers("clinician", site, name)

    def get(self, path, **params):
        return self.client.get(path, params=params, headers=self.headers)

    def post(self, path, body):
        return self.client.post(path, json=body, headers=self.headers)

    def review(self, eye_id, recommendation, *, date=None, findings=(), **changes):
        """Review the visit as it is now. A disease that is not named is absent."""
        eye = f"/v1/eyes/{quote(eye_id, safe='')}"
        report = self.get(f"{eye}/report", **({"date": date} if date else {})).json()
        body = {
            **grade_of(report["images"], **dict(findings)),
            "date": report["visit"]["date"],
            "recommendation": recommendation,
            "replaces": report["review"]["number"] if report["review"] else 0,
        }
        return self.post(f"{eye}/reviews", body | changes)

    def worklist(self, **filters):
        """The eyes on the first page."""
        return [visit["eye_id"] for visit in self.get("/v1/worklist", **filters).json()["visits"]]

    def next_case(self):
        return self.get("/v1/grading").json()["case"]

    def grade(self, case, **findings):
        return self.post(f"/v1/grading/{case['case_id']}", grade_of(case["images"], **findings))


def grade_of(images, **findings):
    return {
        "findings": dict.fromkeys(DISEASES, "absent") | findings,
        "gradable": {image["image_id"]: True for image in images},
    }


def first_image(receipt):
    """The API's address of the first image that was sent."""
    return f"/v1/images/{receipt['images'][0]['image_id']}"
