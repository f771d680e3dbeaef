import csv
from io import StringIO

from tests.bundles import tiny_bundle
from tests.clinician import Clinician
from tests.histories import every_row
from tests.pictures import photograph


def test_the_visits_that_would_change_are_listed_and_nothing_is_written(run, clinic, tmp_path):
    for seed, (eye, glaucoma) in enumerate({"well": 0.1, "faint": 0.5, "plain": 1}.items()):
        clinic.screen(photograph(seed, glaucoma=glaucoma), eye_id=eye, captured_at="2025-01-02")
    clinic.screen(photograph(5, glaucoma=0.7), eye_id="old", captured_at="2020-01-02", site="north")
    Clinician(clinic).review("faint", "refer")
    tiny_bundle(tmp_path / "candidate", bias=-0.2)
    before, result = every_row(clinic.database), run("compare", "candidate")
    assert [list(row.values()) for row in csv.DictReader(StringIO(result.stdout))] == [
        [
            *("default", "faint", "2025-01-02", "refer", "review", "refer"),
            "recommendation: refer to review; glaucoma: suspicious to absent",
        ],
        ["north", "old", "2020-01-02", "refer", "refer", "", "glaucoma: present to suspicious"],
    ]
    assert (
        "2 of 4" in result.stderr and "lost: 1, of which a clinician confirmed 1" in result.stderr
    )
    assert every_row(clinic.database) == before
    for options, visits in (("--site=north", 1), ("--since=2024-01-01", 3), ("--sample=2", 2)):
        assert f"of {visits}." in run("compare", "candidate", options).stderr


def test_the_same_bundle_changes_nothing_and_a_lost_file_is_named(run, clinic, bundle):
    clinic.screen(photograph(1, glaucoma=0.9), photograph(2, poor=True), eye_id="e")
    assert "0 of 1" in run("compare", str(bundle)).stderr
    next(clinic.service.store.folder.glob("??/??/*")).unlink()
    assert "an original could not be read" in run("compare", str(bundle)).stdout
