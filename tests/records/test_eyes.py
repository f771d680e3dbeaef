"""Rule 2."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.screening.identity import folded, plain
from tests.clinician import Clinician, first_image
from tests.dicoms import optos
from tests.histories import every_report
from tests.pictures import photograph, picture


def eyes(clinic):
    return {
        eye: report.visit.images for (_, eye, _), report in every_report(clinic.database).items()
    }


@given(st.text(), st.sampled_from("\u200b\u200e\ufeff\u00ad\u2060\ufe0f"), st.integers(0, 9))
def test_an_invisible_character_changes_no_id(text, invisible, at):
    assert plain(text[:at] + invisible + text[at:]) == plain(text) == plain(plain(text))
    assert folded(plain(text)) == folded(text)


def test_ids_that_read_alike_are_one_patient(clinic):
    for seed, patient in enumerate(["P17\u200b", "P17", "Ｐ１７", "\u200eP\u00ad17"]):
        clinic.screen(photograph(seed), patient_id=patient, laterality="L", captured_at="20260325")
    clinic.screen(optos(picture(9), PatientID="P17\u200b"), patient_id="Ｐ17")
    assert eyes(clinic) == {"P17-L": 5} and clinic.report("P17\u200b-L")["patient_id"] == "P17"
    assert clinic.post(photograph(8), eye_id="\u200b").json()["code"] == "missing_eye"


@pytest.mark.parametrize(
    ("fields", "says"),
    [
        ({"patient_id": "p17", "laterality": "L"}, "'P17'"),
        ({"patient_id": "p17", "laterality": "R"}, "'P17'"),
        ({"patient_id": "q5", "laterality": "R"}, "'Q5'"),
        ({"eye_id": "p17-l"}, "'P17-L'"),
        ({"eye_id": "B-L", "laterality": "R"}, "ends in -L"),
        ({"eye_id": "Q5-L", "laterality": "R"}, "ends in -L"),
        ({"eye_id": "other", "patient_id": "P17", "laterality": "L"}, "already has a left eye"),
    ],
)
def test_an_id_that_would_make_a_second_patient_or_eye_is_refused(clinic, fields, says):
    clinic.screen(photograph(1), patient_id="P17", laterality="L")
    clinic.screen(photograph(2), eye_id="Q5-L")
    refused = clinic.post(photograph(3), **fields)
    assert refused.status_code == 409 and says in refused.json()["detail"]
    assert eyes(clinic) == {"P17-L": 1, "Q5-L": 1}


def test_a_patient_and_side_find_the_eye_under_the_sites_own_id(clinic):
    right = {"patient_id": "P1", "laterality": "R"}
    clinic.screen(photograph(1), eye_id="0042", issuer="A", **right)
    clinic.screen(photograph(2), **right)
    image = first_image(clinic.screen(photograph(3), eye_id="wrong"))
    assert Clinician(clinic).post(f"{image}/move", right).json()["destination"]["eye_id"] == "0042"
    clinic.screen(photograph(4), eye_id="0043", issuer="B", **right)
    assert eyes(clinic) == {"0042": 3, "0043": 1, "wrong": 0}
    assert "Give the eye_id" in clinic.post(photograph(5), **right).json()["detail"]


@pytest.mark.parametrize("more", [{"patient_id": "P1"}, {"laterality": "R"}])
def test_a_move_does_not_rewrite_an_eye(clinic, more):
    clinic.screen(photograph(1), eye_id="bare")
    image = first_image(clinic.screen(photograph(2), patient_id="P1", laterality="L"))
    assert Clinician(clinic).post(f"{image}/move", {"eye_id": "bare"} | more).status_code == 409
    report = clinic.report("bare")
    assert (report["patient_id"], report["laterality"], report["visit"]["images"]) == (
        None,
        None,
        1,
    )


def test_rivals_that_arrive_at_once_make_one_eye(clinic):
    def send(n):
        return clinic.post(photograph(n), eye_id=f"e{n}", patient_id="P1", laterality="L")

    clinic.key("station")
    with ThreadPoolExecutor(4) as pool:
        assert sorted(answer.status_code for answer in pool.map(send, range(4))) == [
            200,
            *[409] * 3,
        ]
    assert len(list(clinic.service.store.folder.glob("??/??/*"))) == 1


def test_a_mistyped_site_is_refused_and_a_new_one_is_announced(run):
    def create(*sites):
        return run("keys", "create", "x", "--role", "station", *(f"--site={s}" for s in sites))

    assert "new site north" in create("north").stderr
    assert create("north").stderr == ""
    for wrong in (create("North"), create("north", "south")):
        assert wrong.exit_code and not wrong.stdout
    assert "'north'" in create("North").stderr
