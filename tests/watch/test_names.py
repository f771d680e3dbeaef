from pathlib import PurePath

import pytest

from app.screening.refusal import Refusal
from app.watch.names import OPTOS, NamePattern


@pytest.mark.parametrize(
    ("pattern", "name", "expected"),
    [
        (OPTOS, "x/017-20240131@093012-L7.jpg", ("017", "L", "2024-01-31 09:30:12")),
        (OPTOS, "A-1.b-20240131@093012-r12.JPEG", ("A-1.b", "r", "2024-01-31 09:30:12")),
        ("{patient}_{side}*", "P1_Lee_OD_2.tif", ("P1_Lee", "OD", "None")),
        ("{patient}_{side}.jpg", "P1_left.JPG", ("P1", "left", "None")),
        ("{patient}/{date}/{side}*", "a/P1/25.03.2026/OS (2).png", ("P1", "OS", "2026-03-25")),
    ],
)
def test_a_name_gives_patient_side_and_time(pattern, name, expected):
    named = NamePattern(pattern).read(PurePath(name))
    assert (named.patient_id, named.laterality, str(named.moment())) == expected


@pytest.mark.parametrize(
    ("pattern", "name", "code"),
    [
        (OPTOS, "holiday.jpg", "missing_eye"),
        ("{patient}_{side}*", "P1_L_R.jpg", "ambiguous_name"),
        ("{eye}_*", "a_b_c.jpg", "ambiguous_name"),
        ("{eye} {date}", "a 03-04-2026.jpg", "ambiguous_date"),
        ("{patient}*", "a.jpg", "invalid_pattern"),
        ("{eye}_{name}", "a_b.jpg", "invalid_pattern"),
    ],
)
def test_nothing_is_guessed(pattern, name, code):
    with pytest.raises(Refusal) as refused:
        NamePattern(pattern).read(PurePath(name)).moment()
    assert refused.value.code == code


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        (OPTOS, "Copy of P17-20260325@093012-L1.jpg"),
        (OPTOS, "Copy (2) of P17-20260325@093012-L1.jpg"),
        (OPTOS, "Kopie von P17-20260325@093012-L1.jpg"),
        ("{eye}", "P17-L - Copy.jpg"),
        ("{eye}", "P17-L copy 2.jpg"),
        ("{side}_{patient}", "L_P17 (1).jpg"),
        ("{patient}/{side}*", "P17 - Copy (2)/L.jpg"),
    ],
)
def test_the_name_of_a_copy_makes_no_new_patient(pattern, name):
    with pytest.raises(Refusal, match="copied file"):
        NamePattern(pattern).read(PurePath(name))


def test_a_name_that_only_resembles_a_copys_is_read():
    named = NamePattern(OPTOS).read(PurePath("Copyn-20260325@093012-L1 - Copy.jpg"))
    assert named.patient_id == "Copyn"
