"""Whatever stations and clinicians do, in any order or at once, nothing open is hidden."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.clinician import Clinician, first_image
from tests.pictures import photograph

SITE, EYES, DAYS = "validated", "abc", ("2025-01-01", "2025-02-01")


def act(clinic, doctor, images, seed):
    dice = random.Random(seed)
    eye_id, day, image = dice.choice(EYES), dice.choice(DAYS), dice.choice(images)
    match dice.choice(["send", "review", "review", "move", "move", "withdraw"]):
        case "send":
            content = photograph(seed, glaucoma=dice.choice([0.1, 0.1, 0.9]), poor=seed % 5 == 0)
            return clinic.post(content, eye_id=eye_id, captured_at=day, site=SITE)
        case "move":
            return doctor.post(f"{image}/move", {"eye_id": eye_id})
        case "withdraw":
            return doctor.post(f"{image}/withdraw", {})
    return doctor.review(eye_id, dice.choice(["refer", "no_referral"]), date=day)


@pytest.mark.parametrize("at_once", [1, 8])
def test_the_worklist_holds_each_visit_whose_report_needs_a_person(clinic, at_once):
    doctor = Clinician(clinic, SITE)
    visits = [(eye_id, day) for eye_id in EYES for day in DAYS]
    # The first image of each visit stays, so that each has a report throughout.
    images = [
        first_image(clinic.screen(photograph(1000 + n), eye_id=e, captured_at=day, site=SITE))
        for n, (e, day) in enumerate(visits * 2)
    ][len(visits) :]
    with ThreadPoolExecutor(at_once) as people:
        for start in range(0, 48, 8):
            answers = people.map(lambda n: act(clinic, doctor, images, n), range(start, start + 8))
            assert {answer.status_code for answer in answers} <= {200, 409}
            reports = {(e, day): clinic.report(e, SITE, date=day) for e, day in visits}
            listed = doctor.get("/v1/worklist").json()["visits"]
            assert {(r["eye_id"], r["visit"]["date"]) for r in listed} == {
                visit for visit, report in reports.items() if report["state"] in ("open", "retake")
            }
            for report in reports.values():
                if report["state"] == "reviewed":
                    seen = report["review"]["gradable"].keys()
                    assert seen == {image["image_id"] for image in report["images"]}
