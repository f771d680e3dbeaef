import json

import pytest

from app.inference.bundle import Bundle
from tests.pictures import photograph
from tests.tables import Table, lab, settings
from tests.training.starts import shipped_in_miniature
from training.data.public import read_public_sets

pytestmark = pytest.mark.trains
BRIEF = {"epochs": 2, "batches_per_epoch": 2, "batch_size": 4}


@pytest.fixture
def quick(bundle, tmp_path):
    start = shipped_in_miniature(tmp_path / "start", bundle)

    def run(table, out="out", models=start, status=0, **changes):
        places = "--out", tmp_path / out, "--work", tmp_path, "--models", models
        options = "--data", table.save(), *places, *settings(BRIEF | changes)
        return lab("train", "quick", *options, status=status).output

    return run


def graphs(folder):
    detectors = Bundle.open(folder).manifest.detectors
    return {name: spec.graphs for spec in detectors for name in spec.diseases}


def test_a_retrained_disease_loses_its_int8_graph_and_an_unlabelled_one_keeps_its_network(
    quick, tmp_path, open_clinic
):
    table = Table(tmp_path / "site").eyes(10, "diabetic_retinopathy").eyes(10)
    assert "for macular_edema, and needs both. It keeps its detector" in quick(table)
    first = graphs(tmp_path / "out")
    assert first["macular_edema"] == ("pole.onnx", "pole.int8.onnx")
    assert len(first["diabetic_retinopathy"]) == 1 and first["diabetic_retinopathy"] != (
        "pole.onnx",
    )

    clinic = open_clinic(models=tmp_path / "out")
    clinic.screen(photograph(900), eye_id="a")
    assessed = clinic.report("a")["scope"]["assessed"]
    assert ["adapted" in each["positive_means"] for each in assessed.values()] == [False, True]

    quick(table.eyes(10, "macular_edema"), "again", tmp_path / "out")
    assert not any("int8" in file.name for file in (tmp_path / "again").iterdir())


def test_only_blind_grades_are_kept_for_validate_which_leaves_out_all_that_was_learnt(
    quick, tmp_path
):
    table = Table(tmp_path / "site")
    for blind in ("yes", "no"):
        table.eyes(10, "diabetic_retinopathy", blind=blind).eyes(10, blind=blind)
    assert "8 test" in quick(table)
    places = "--models", tmp_path / "out", "--out", tmp_path / "validated"
    said = lab("validate", table.save(), *places, status=1).stdout
    assert "Rows left out: 32. The bundle was trained on this patient." in said


def test_weights_that_got_no_better_replace_nothing(quick, tmp_path):
    table = Table(tmp_path / "site").eyes(10, "diabetic_retinopathy").eyes(10)
    said = quick(table, learning_rate=1e-30, head_learning_rate=1e-30)
    assert "No detector got better" in said
    assert Bundle.open(tmp_path / "out").id == Bundle.open(tmp_path / "start").id


def test_too_few_labels_or_another_kind_of_bundle_are_explained(quick, bundle, tmp_path):
    table = Table(tmp_path / "site").eyes(6)
    assert "0 positive and 3 negative" in quick(table, status=1)
    assert "starts from the shipped detectors" in quick(table, models=bundle, status=1)


def test_the_shipped_bundle_is_adapted_to_real_images(test_data, tmp_path):
    """With the labels reversed, so that there is something to learn in a few steps."""
    table = Table(tmp_path)
    images = [i for i in read_public_sets(test_data) if (i.source, i.split) == ("hygd", "train")]
    for ill in (False, True):
        for image in [i for i in images if i.marks and bool(i.grades["glaucoma"]) == ill][:60:5]:
            table.rows.append({"image": image.path, "glaucoma": int(not ill)})
    options = "--data", table.save(), "--out", tmp_path / "out", "--work", tmp_path, "--json"
    scores = json.loads(lab("train", "quick", *options, "--set", "epochs=3").stdout)
    assert scores["before"]["diseases"]["glaucoma"]["auc"]["value"] < 0.3
    shipped, adapted = graphs(Bundle.open().folder), graphs(tmp_path / "out")
    assert [shipped[name] == adapted[name] for name in shipped] == [True, True, False]
