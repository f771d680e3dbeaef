from datetime import date

import pytest

from app.screening.assessment import Side
from app.screening.header import Header
from app.screening.identity import Identity
from app.screening.refusal import Refusal

EYE = {"PatientID": "P17", "ImageLaterality": "L"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ({}, None),
        ({"AcquisitionDateTime": "20260325093012.5", "StudyDate": "20260101"}, "T09:30:12.500000"),
        ({"AcquisitionDateTime": "202603250930-0500"}, "T09:30:00-05:00"),
        ({"AcquisitionDateTime": "20260325+0100"}, ""),
        ({"AcquisitionDateTime": "2026", "ContentDate": "20260325"}, ""),
        ({"AcquisitionDate": "00000000", "StudyDate": "20260325", "StudyTime": "09"}, "T09:00:00"),
        ({"StudyDate": "2026.03.25", "StudyTime": "09:30:12"}, "T09:30:12"),
        ({"StudyDate": "2026-03-25", "StudyTime": "0930"}, ""),
        ({"StudyDate": "20260325", "TimezoneOffsetFromUTC": "+1000"}, ""),
        (
            {"AcquisitionDateTime": "2026032509", "TimezoneOffsetFromUTC": "+1000"},
            "T09:00:00+10:00",
        ),
    ],
)
def test_the_time_is_the_one_nearest_the_exposure(text, expected):
    moment = Header(text).taken_at()
    assert (moment and moment.isoformat().removeprefix("2026-03-25")) == expected


@pytest.mark.parametrize("keyword", ["AcquisitionDateTime", "ContentDate", "SeriesDate"])
@pytest.mark.parametrize(
    "bad",
    [
        *("19000101", "1900-01-01", "18991230", "19700101", "20000101", "00010101", "99991231"),
        *("29991231", "00/00/0000", "    .  .  ", "UNKNOWN DATE", "20261345", "03/04/2026"),
    ],
)
def test_a_bad_date_is_passed_over_for_a_good_one(keyword, bad):
    assert Header({keyword: bad, "StudyDate": "20260325"}).taken_at() == date(2026, 3, 25)


@pytest.mark.parametrize(
    ("time", "offset", "expected"),
    [
        ("0930", "+01:00", "T09:30:00+01:00"),
        ("0930", "-5", "T09:30:00-05:00"),
        ("0930", "+0530", "T09:30:00+05:30"),
        ("09", "0100", "T09:00:00"),
        ("0930", "CET", "T09:30:00"),
        ("093000+01:00", "+0200", "T09:30:00+01:00"),
        ("000000", "+0100", ""),
        ("999999", "+0100", ""),
        ("morning", "", ""),
    ],
)
def test_a_bad_time_or_offset_does_not_cost_the_day(time, offset, expected):
    header = Header({"StudyDate": "20260325", "StudyTime": time, "TimezoneOffsetFromUTC": offset})
    assert header.taken_at().isoformat() == "2026-03-25" + expected


def test_a_bad_date_alone_never_becomes_the_visits_day():
    assert Header({"StudyDate": "19000101"}).taken_at() is None
    with pytest.raises(Refusal, match="not a date"):
        Header({"StudyDate": "03252026"}).taken_at()


def test_a_placeholder_contradicts_no_birth_date():
    stated = Identity(birth_date=date(1960, 1, 2))
    assert Header(EYE | {"PatientBirthDate": "19000101"}).identify(stated).birth_date.year == 1960


@pytest.mark.parametrize("day", ["03/04/2026", "03.04.2026"])
def test_an_ambiguous_date_is_refused_by_name(day):
    with pytest.raises(Refusal, match="ambiguous"):
        Header({"StudyDate": day, "StudyTime": "0930"}).taken_at()


def test_the_sender_may_add_to_the_header():
    header = Header({"PatientID": "P17", "ImageLaterality": "U", "PatientBirthDate": "00000000"})
    stated = Identity("e", None, Side.RIGHT, "north", date(1960, 1, 2))
    assert header.identify(stated) == Identity("e", "P17", Side.RIGHT, "north", date(1960, 1, 2))
    assert Header({"PatientID": "7", "Laterality": "R"}).identify(Identity()).resolve() == "7-R"


@pytest.mark.parametrize(
    ("text", "stated", "code"),
    [
        (EYE, Identity(patient_id="P18"), "identity_conflict"),
        (EYE, Identity(laterality=Side.RIGHT), "identity_conflict"),
        (EYE, Identity(eye_id="P17-R"), "identity_conflict"),
        (EYE | {"IssuerOfPatientID": "north"}, Identity(issuer="south"), "identity_conflict"),
        (EYE | {"PatientID": "\ufffd\ufffd17"}, Identity(), "invalid_id"),
        (EYE | {"PatientID": ""}, Identity("e", "P17"), "missing_patient"),
        (EYE | {"ImageLaterality": "B"}, Identity(laterality=Side.LEFT), "both_eyes"),
        ({"PatientID": "P17"}, Identity(), "missing_eye"),
    ],
)
def test_a_header_that_names_no_one_eye_is_refused(text, stated, code):
    with pytest.raises(Refusal, match="DICOM header") as refused:
        Header(text).identify(stated)
    assert refused.value.code == code
