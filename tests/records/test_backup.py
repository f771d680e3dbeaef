import hashlib
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from threading import Event

import pytest
from alembic import command
from alembic.config import Config

from app.records.backup import addresses, back_up
from app.records.database import MIGRATIONS, Database, newest_schema
from app.records.images.store import place_of
from tests.clinician import first_image
from tests.histories import every_report, every_row, make_history
from tests.pictures import photograph

pytestmark = pytest.mark.sqlite


@pytest.fixture
def restore(run, open_clinic, tmp_path):
    """Restores `backup` with these settings, and serves it."""

    def restored(status=0, **settings):
        settings["data_dir"] = tmp_path / "restored"
        variables = {f"RETINA_{name.upper()}": str(value) for name, value in settings.items()}
        result = run("restore", "backup", **variables)
        assert result.exit_code == status, result.output
        return open_clinic(**settings)

    return restored


@pytest.mark.parametrize("shared", [False, pytest.param(True, marks=pytest.mark.server)])
def test_a_restored_backup_has_every_row_report_and_image(request, clinic, run, restore, shared):
    make_history(clinic, "P1")
    make_history(clinic, "P1", site="north")
    assert run("backup", "backup").stderr == "Copied the database and 8 images to backup.\n"
    target = {}
    if shared:
        target = request.getfixturevalue("seaweed").new_bucket()
        target["database_url"] = request.getfixturevalue("postgres").new_database()
    restored = restore(**target)
    assert every_row(restored.database) == every_row(clinic.database)
    assert every_report(restored.database) == every_report(clinic.database)
    assert all(map(restored.service.store.is_intact, addresses(clinic.database)))
    make_history(restored, "P2", seed=10)


def test_a_backup_under_load_is_whole(clinic, run, restore, tmp_path):
    done, acknowledged = Event(), {}

    def station(numbers):
        while not done.is_set():
            content = photograph(n := next(numbers))
            acknowledged[first_image(clinic.screen(content, eye_id=f"e{n % 5}"))] = content
            busy.set()

    busy, numbers = Event(), count()
    clinic.key("station")
    with ThreadPoolExecutor(2) as pool:
        stations = [pool.submit(station, numbers) for _ in range(2)]
        busy.wait(60)
        before, result = dict(acknowledged), run("backup", "backup")
        done.set()
    assert result.exit_code == 0 and [each.result() for each in stations] == [None] * 2
    assert stat.S_IMODE((tmp_path / "backup").stat().st_mode) == 0o700
    restored = restore()
    assert before and all(restored.get(f"{i}/original").content == c for i, c in before.items())
    assert all(map(restored.service.store.is_intact, addresses(restored.database)))


def test_an_eye_that_is_erased_meanwhile_is_left_out(clinic, restore, tmp_path):
    for seed in range(6):
        clinic.screen(photograph(seed), eye_id="erased" if seed else "kept")

    def erase_midway(originals):
        yield from originals[:3]
        clinic.client.post("/v1/erasures", json={"eye_id": "erased"}, headers=admin)
        yield from originals[3:]

    admin = clinic.headers("admin")
    copy = back_up(clinic.database, clinic.service.store, tmp_path / "backup", erase_midway)
    assert (copy.originals, copy.damaged) == (1, [])
    assert len(list((tmp_path / "backup/images").glob("??/??/*"))) == 1
    assert [eye for _, eye, _ in every_report(restore().database)] == ["kept"]


def test_a_damaged_original_is_named_and_costs_nothing_else(clinic, run, restore):
    rotten = place_of(hashlib.sha256(photograph(1)).hexdigest())
    image = first_image(clinic.screen(photograph(0), photograph(1), eye_id="e"))
    (clinic.service.store.folder / rotten).write_bytes(b"rot")
    result = run("backup", "backup")
    assert (result.exit_code, result.stdout) == (1, f"{rotten}\n")
    assert restore(status=1).get(f"{image}/original").content == photograph(0)


def test_nothing_is_overwritten(clinic, run, tmp_path):
    clinic.screen(photograph(), eye_id="e")
    run("backup", "backup")
    clinic.screen(photograph(1), eye_id="later")
    assert "not empty" in run("backup", "backup").stderr
    assert "already holds" in run("restore", "backup").stderr
    assert "in use" in run("restore", "data", RETINA_DATA_DIR="new").stderr
    assert "no records" in run("backup", "other", RETINA_DATA_DIR="mistyped").stderr
    assert len(every_report(clinic.database)) == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["backup", "data"]


def test_a_backup_before_an_upgrade_migrates_nothing(make_settings, run, restore, tmp_path):
    (tmp_path / "data").mkdir()
    with closing(Database(make_settings().database)) as old:
        with old.engine.begin() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS))
            command.upgrade(config, "0001")
        assert run("backup", "backup").exit_code == 0 and old.schema() == "0001"
    kept = (tmp_path / "backup/retina.db").read_bytes()
    assert restore().database.schema() == newest_schema()
    assert (tmp_path / "backup/retina.db").read_bytes() == kept


@pytest.mark.parametrize("kept", [0, 10, 50_000])
def test_a_backup_that_was_cut_short_is_refused(clinic, run, tmp_path, kept):
    run("backup", "backup")
    os.truncate(tmp_path / "backup/retina.db", kept)
    assert "is damaged" in run("restore", "backup", RETINA_DATA_DIR="new").stderr


def test_an_erased_visits_id_stays_spent_after_a_restore(clinic, run, restore):
    clinic.screen(photograph(), eye_id="e")
    clinic.client.post("/v1/erasures", json={"eye_id": "e"}, headers=clinic.headers("admin"))
    run("backup", "backup")
    restored = restore()
    assert restored.post(photograph(), eye_id="e").json()["code"] == "erased_picture"
    restored.screen(photograph(1), eye_id="f")
    assert [visit.id for visit in every_row(restored.database)["visits"]] == [2]
