from datetime import date, datetime

import pytest

from app.screening.dating import FileTimes, when_taken
from app.screening.refusal import Refusal

STATED, EDITED = date(2020, 1, 2), datetime(2026, 12, 1, 10)
NAME, NAMED, CAPTURED = (
    "P1-20220110@093012-L.jpg",
    datetime(2022, 1, 10, 9, 30, 12),
    datetime(2022, 1, 9, 23),
)
UNREADABLE, AMBIGUOUS = Refusal("unreadable_date", ""), Refusal("ambiguous_date", "")


@pytest.mark.parametrize(
    ("stated", "in_file", "name", "named", "expected"),
    [
        (STATED, FileTimes(EDITED), NAME, None, STATED),
        (None, FileTimes(CAPTURED, EDITED), NAME, None, CAPTURED),
        (None, FileTimes(None, EDITED), NAME, None, NAMED),
        (None, FileTimes(None, EDITED), "a.jpg", STATED, STATED),
        (None, FileTimes(None, EDITED), "a.jpg", None, EDITED),
        (None, FileTimes(), "a.jpg", None, None),
        (None, FileTimes(EDITED, dicom=True), NAME, None, EDITED),
        (None, FileTimes(UNREADABLE, dicom=True), NAME, None, NAMED),
        (None, FileTimes(datetime(2000, 1, 1, 0, 3)), NAME, None, NAMED),
        (None, FileTimes(CAPTURED), "a.jpg", AMBIGUOUS, CAPTURED),
        (None, FileTimes(CAPTURED), "P1-19000101@000000-L.jpg", None, CAPTURED),
        (date(1900, 1, 1), FileTimes(CAPTURED), "a.jpg", None, CAPTURED),
    ],
)
def test_the_first_good_time_dates_an_image(stated, in_file, name, named, expected):
    assert when_taken(stated, in_file, name, named) == expected


@pytest.mark.parametrize(
    ("stated", "in_file", "named", "code"),
    [
        (None, FileTimes(None, EDITED), AMBIGUOUS, "ambiguous_date"),
        (None, FileTimes(UNREADABLE, dicom=True), None, "unreadable_date"),
        (date(1900, 1, 1), FileTimes(), None, "unreadable_date"),
    ],
)
def test_a_bad_time_with_no_good_one_beside_it_is_refused(stated, in_file, named, code):
    with pytest.raises(Refusal) as refused:
        when_taken(stated, in_file, "a.jpg", named)
    assert refused.value.code == code


def test_an_export_whose_name_and_capture_time_disagree_is_refused_with_both():
    with pytest.raises(Refusal, match=r"2026-12-01.*2022-01-10"):
        when_taken(None, FileTimes(EDITED), NAME)
