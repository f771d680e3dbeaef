from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import delete, update

from app.records.images.filing import lock_visit
from app.records.results.changes import BookmarkRow
from app.records.tables import VisitRow
from app.records.visits.outcomes import refresh_visit
from app.records.visits.reports import find_visit
from tests.clinician import Clinician, first_image
from tests.pictures import photograph


class Follower:
    def __init__(self, clinic, site="default"):
        self.clinic, self.site, self.cursor = clinic, site, ""

    def read(self, **limit):
        answer = self.clinic.get("/v1/changes", site=self.site, after=self.cursor, **limit)
        self.cursor = answer.raise_for_status().json()["next"]
        return answer.json()["changes"]

    def eyes(self, **limit):
        return [change["eye_id"] for change in self.read(**limit)]


def test_each_changed_visit_comes_once_as_it_stands(clinic):
    feed, doctor = Follower(clinic), Clinician(clinic)
    assert feed.read() == [] and feed.cursor
    images = [first_image(clinic.screen(photograph(n), eye_id=e)) for n, e in enumerate("abca")]
    clinic.screen(photograph(), eye_id="elsewhere", site="north")
    assert [feed.eyes(limit=2) for _ in range(3)] == [["a", "b"], ["c"], []]
    clinic.screen(photograph(0), eye_id="a")
    doctor.review("c", "refer")
    doctor.post(f"{images[1]}/withdraw", {})
    told = [(c["eye_id"], c["recommendation"], c["state"]) for c in feed.read()]
    assert told == [("b", None, "empty"), ("c", "refer", "reviewed")]
    assert Follower(clinic).eyes() == ["a", "b", "c"]


def test_a_visit_that_another_changes_comes_again(clinic):
    feed = Follower(clinic)
    clinic.screen(photograph(), eye_id="P-L", captured_at="2026-01-02")
    Clinician(clinic).review("P-L", "retake")
    feed.read()
    clinic.screen(photograph(1, glaucoma=1), eye_id="P-R", captured_at="2026-01-02")
    assert {c["eye_id"]: c["fellow_eye"] for c in feed.read()}["P-L"] == "referred"
    clinic.screen(photograph(2), eye_id="P-L", captured_at="2026-02-02")
    assert {c["date"]: c["state"] for c in feed.read()}["2026-01-02"] == "reviewed"


def test_a_mistyped_cursor_or_another_sites_is_named(clinic):
    (north := Follower(clinic, "north")).read()
    for cursor in ("7", "x", "9" * 30, north.cursor):
        answer = clinic.get("/v1/changes", after=cursor)
        assert answer.status_code == 422 and repr(cursor) in answer.json()["detail"]
    assert clinic.get("/v1/changes", role="station").status_code == 403


def test_a_cursor_skips_nothing_once_the_records_have_gone_back(clinic):
    for seed, eye in enumerate("abc"):
        clinic.screen(photograph(seed), eye_id=eye)
    (feed := Follower(clinic)).read()
    with clinic.database.writing() as session:
        session.execute(delete(BookmarkRow))
        session.execute(update(VisitRow).values(change_number=None))
    assert feed.eyes() == ["a", "b", "c"]


@pytest.mark.server
def test_no_rival_writer_is_skipped_on_postgresql(open_clinic, postgres):
    clinic = open_clinic(database_url=postgres.new_database())
    feed = Follower(clinic)
    for seed, eye in enumerate(("slow", "numbered meanwhile")):
        clinic.screen(photograph(seed), eye_id=eye)
        with clinic.database.writing() as session:
            visit = find_visit(session, "default", eye, None)
            assert eye in feed.eyes()
            lock_visit(session, visit)
            refresh_visit(session, visit)
            clinic.screen(photograph(seed + 2), eye_id="quick")
            assert feed.eyes() == ["quick"]
        assert feed.eyes() == [eye]

    eyes, seen = [f"e{n}" for n in range(24)], {feed: [], Follower(clinic): []}
    with ThreadPoolExecutor(6) as pool:
        sent = [pool.submit(clinic.screen, photograph(n), eye_id=e) for n, e in enumerate(eyes, 9)]
        while not all(each.done() for each in sent):
            for reader, found in seen.items():
                found += reader.eyes(limit=3)
    for reader, found in seen.items():
        assert sorted(e for e in found + reader.eyes() if e in eyes) == sorted(eyes)
