import csv
import os
from io import StringIO

import pytest
from PIL import Image

from app.archive.importing import Import, examine_here
from app.archive.listing import list_folder
from app.pipeline.recorder import Recorder
from app.watch.names import OPTOS, NamePattern
from tests.dicoms import optos
from tests.histories import every_report, every_row
from tests.pictures import encode, photograph, picture


@pytest.fixture
def archive(tmp_path):
    def write(files):
        for name, content in files.items():
            (path := tmp_path / "archive" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return tmp_path / "archive"

    return write


def refusals(result):
    rows = csv.DictReader(StringIO(result.stdout))
    return {row["image"].rpartition("/")[2]: row["code"] for row in rows}


def visits(clinic):
    return {key[1:]: report.visit.images for key, report in every_report(clinic.database).items()}


def with_exif(seed, time):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x9003] = time
    return encode(picture(seed), exif=exif)


def test_a_folder_is_filed_and_each_refused_file_is_listed(run, clinic, archive):
    folder = archive(
        {
            "2024/P1-20240102@101500-L1.jpg": photograph(1, glaucoma=0.9),
            "2024/P1-20240102@101600-L2.jpg": photograph(2, poor=True),
            "2024/P1-20240102@101700-L3.jpg": with_exif(3, "2023:05:06 10:00:00"),
            "copies/P1-20250102@101500-L1.jpg": photograph(1, glaucoma=0.9),
            "copies/P2-20240102@101500-L1.jpg": photograph(1, glaucoma=0.9),
            "copies/P9-20200102@101500-R1.dcm": optos(picture(4)),
            "DICOM/IM0001": optos(picture(5)),
            "DICOMDIR": b"an index",
            "holiday.jpg": photograph(6),
            os.fsdecode(b"notes\xff.txt"): b"text",
            "P3-20240102@101500-R1.jpg": photograph(7)[:500],
        }
    )
    (folder / "link").symlink_to(folder / "2024")
    (folder / "gone.jpg").symlink_to(folder / "nothing")
    result = run("import", "archive")
    assert result.stderr == "3 screened, 1 ungradable, 1 repeated, 0 imported before, 7 refused.\n"
    assert result.exit_code == 1 and refusals(result) == {
        "P2-20240102@101500-L1.jpg": "duplicate_conflict",
        "P1-20240102@101700-L3.jpg": "date_conflict",
        "holiday.jpg": "missing_eye",
        "notes\ufffd.txt": "not_an_image",
        "P3-20240102@101500-R1.jpg": "truncated_image",
        "link": "closed_folder",
        "gone.jpg": "unreadable_file",
    }
    assert visits(clinic) == {
        ("P1-L", "2024-01-02"): 2,
        ("P17-L", "2026-03-25"): 2,
    }
    assert clinic.report("P1-L")["recommendation"] == "refer"


def test_an_undated_file_waits_for_a_date(run, clinic, archive):
    archive({"P1/L/a.jpg": photograph(1), "P1/L/b.jpg": with_exif(2, "2023:05:06 10:00:00")})
    command = "import", "archive", "--pattern", "{patient}/{side}/*"
    assert refusals(run(*command)) == {"a.jpg": "undated_file"}
    assert "ambiguous" in run(*command, "--date", "01/02/2024").stderr
    result = run(*command, "--date", "2024-02-01")
    assert result.exit_code == 0 and "1 imported before" in result.stderr
    assert visits(clinic) == {("P1-L", "2023-05-06"): 1, ("P1-L", "2024-02-01"): 1}


def test_a_table_is_filed_row_by_row(run, clinic, archive):
    table = (
        "\ufeffFile;MRN;Eye;Date;Quality\r\n"
        "C:\\exports\\A.JPG;007;OD;25.03.2024;3\r\n"
        "b.dcm;P18;L;;\r\n"
        "c.jpg;007;OS;01/02/2024;\r\n"
        "d.jpg;007;OS;2024-03-25;\r\n"
        "e.dcm;;;;\r\n"
    )
    files = {"a.jpg": photograph(1), "b.dcm": optos(picture(2)), "c.jpg": photograph(3)}
    archive(files | {"e.dcm": optos(picture(4)), "list.csv": table.encode()})
    command = "import", "archive/list.csv", "--column", "MRN=patient"
    expected = {"b.dcm": "identity_conflict", "c.jpg": "ambiguous_date", "d.jpg": "missing_file"}
    assert refusals(run(*command)) == expected
    assert visits(clinic) == {("007-R", "2024-03-25"): 1, ("P17-L", "2026-03-25"): 1}
    archive({"list.csv": table.replace("007;OD", "008;OD").encode()})
    assert refusals(run(*command)) == expected | {"a.jpg": "duplicate_conflict"}


def test_an_import_resumes_where_it_stopped(run, clinic, archive, monkeypatch):
    archive({f"{n}.dcm": optos(picture(n), PatientID=f"P{n}") for n in range(5)})
    record = Recorder.record

    def until_the_disk_is_full(recorder, submission, upload, examined):
        if upload.name == "3.dcm":
            raise OSError("The disk is full.")
        return record(recorder, submission, upload, examined)

    with monkeypatch.context() as patch:
        patch.setattr(Recorder, "record", until_the_disk_is_full)
        assert run("import", "archive").stderr == "Error: The disk is full.\n"
    summary = "2 screened, 0 ungradable, 0 repeated, 3 imported before, 0 refused.\n"
    assert run("import", "archive").stderr == summary and len(visits(clinic)) == 5


def test_a_file_that_changes_is_not_filed_with_anothers_result(clinic, archive):
    folder = archive({"a.dcm": optos(picture(1))})

    def examine_and_overwrite(examiner, files):
        outcomes = list(examine_here(examiner, files))
        archive({"a.dcm": optos(picture(2, glaucoma=1))})
        return outcomes

    files = list(list_folder(folder, NamePattern(OPTOS)))
    [outcome] = Import(clinic.service, "default").run(files, examine_and_overwrite)
    assert outcome.code == "file_changed" and not visits(clinic)


@pytest.mark.parametrize(("options", "owed"), [((), 0), (("--to-pacs",), 1)])
def test_old_studies_get_reports_only_if_asked(run, clinic, archive, options, owed):
    archive({"a.dcm": optos()})
    assert run("import", "archive", *options).exit_code == 0
    assert len(every_row(clinic.database)["outbox"]) == owed


def test_a_site_must_have_a_key(run, clinic, archive):
    archive({"a.dcm": optos()})
    clinic.key("clinician", "north")
    assert "The sites are default, north" in run("import", "archive", "--site", "nroth").stderr
    assert run("import", "archive", "--site", "north").exit_code == 0
    assert clinic.report("P17-L", "north")["visit"]["images"] == 1


def test_a_name_comes_before_the_time_of_an_edit_through_every_door(run, clinic, archive):
    exif = Image.Exif()
    exif[0x0132] = "2026:12:01 10:00:00"
    files = {
        "{}-20220110@093012-L1.jpg": {"glaucoma": 0.9},
        "{}-20260325@093012-L1.jpg": {},
        "{}-00000000@000000-L1.jpg": {},
    }
    for seed, (name, traits) in enumerate(files.items()):
        archive({name.format("P1"): encode(picture(seed, **traits), exif=exif)})
        posted = name.format("P2"), encode(picture(10 + seed, **traits), exif=exif)
        clinic.screen(posted, eye_id="P2-L")
    assert run("import", "archive").exit_code == 0
    days = ("2022-01-10", "2026-03-25", "2026-12-01")
    assert visits(clinic) == {(eye, day): 1 for eye in ("P1-L", "P2-L") for day in days}
    assert clinic.report("P1-L", date=days[0])["recommendation"] == "refer"


def test_importing_again_mends_an_original(run, clinic, archive):
    archive({"a.dcm": optos()})
    run("import", "archive")
    [original] = clinic.service.store.folder.glob("??/??/*")
    original.unlink()
    assert "1 repeated" in run("import", "archive", "--again").stderr
    assert original.read_bytes() == (archive({}) / "a.dcm").read_bytes()
