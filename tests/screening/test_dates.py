from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.screening.dates import parse_moment, visit_date
from app.screening.refusal import Refusal

DAY, TIME = date(2026, 3, 25), datetime(2026, 3, 25, 9, 30)
ARRIVAL = datetime(2026, 6, 1, 23, 0, tzinfo=UTC)
SYDNEY = ZoneInfo("Australia/Sydney")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  ", None),
        *((text, DAY) for text in ("2026-03-25", " 20260325 ", "2026/3/25", "25/03/2026")),
        *((text, DAY) for text in ("3/25/2026", "25.03.2026", "25 Mar 2026", "March 25, 2026")),
        *((text, TIME) for text in ("2026-03-25T09:30", "2026-03-25 09:30:00", "202603250930")),
        ("2026:03:25 09:30:00", TIME),
        ("2026-03-25t09:30:00z", TIME.replace(tzinfo=UTC)),
        ("20260325093000.000000-0500", TIME.replace(tzinfo=timezone(timedelta(hours=-5)))),
        ("04/04/2026", date(2026, 4, 4)),
    ],
)
def test_spellings(text, expected):
    assert parse_moment("captured_at", text) == expected


@pytest.mark.parametrize(
    ("text", "code"),
    [
        *((text, "ambiguous_date") for text in ("03/04/2026", "3.4.2026 10:00", "25/03/26")),
        *((text, "unreadable_date") for text in ("yesterday", "2026-02-30", "2026", "0001-01-01")),
        ("1774431000", "unreadable_date"),
    ],
)
def test_a_doubtful_date_is_refused_by_name(text, code):
    with pytest.raises(Refusal, match="captured_at") as refused:
        parse_moment("captured_at", text)
    assert refused.value.code == code


@given(st.dates(date(1900, 1, 1)), st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%Y%m%d", "%d-%b-%Y"]))
def test_a_date_is_never_read_as_another(day, spelling):
    try:
        assert parse_moment("captured_at", day.strftime(spelling)) == day
    except Refusal as refusal:
        assert refusal.code == "ambiguous_date" and day.day <= 12


@pytest.mark.parametrize(
    ("taken", "expected"),
    [
        (date(2026, 1, 2), date(2026, 1, 2)),
        (TIME, DAY),
        (None, date(2026, 6, 2)),
        (datetime(2026, 3, 25, 23, 0), DAY),
        (datetime(2026, 3, 25, 23, 0, tzinfo=UTC), date(2026, 3, 26)),
        (ARRIVAL + timedelta(minutes=30), date(2026, 6, 2)),
    ],
)
def test_a_visit_is_a_day_on_the_sites_calendar(taken, expected):
    assert visit_date(taken, ARRIVAL, SYDNEY) == expected


@pytest.mark.parametrize(
    "moment", [date(2026, 6, 3), ARRIVAL + timedelta(hours=2), datetime.max.replace(tzinfo=UTC)]
)
def test_the_future_is_refused(moment):
    with pytest.raises(Refusal, match="future"):
        visit_date(moment, ARRIVAL, SYDNEY)
