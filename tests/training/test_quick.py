import json
from pathlib import Path

import pytest
from safetensors.torch import load_file

from app.inference.bundle import Bundle
from tests.pictures import photograph
from tests.tables import Table, lab, settings
from tests.training.starts import shipped_in_miniature
from training.data.public import read_public

pytestmark = pytest.mark.trains
BRIEF = {"epochs": 2, "batches_per_epoch": 2, "batch_size": 4}


@pytest.fixture
def quick(bundle, tmp_path):
    start = shipped_in_miniature(tmp_path / "start", bundle)

    def run(table, out="out", models=start, status=0, recipe="quick", **changes):
        places = "--out", tmp_path / out, "--work", tmp_path, "--models", models
        options = "--data", table.save(), *places, *settings(BRIEF | changes)
        return lab("train", recipe, *options, status=status).output

    return run


def graphs(folder):
    detectors = Bundle.open(folder).manifest.detectors
    return {name: spec.graphs for spec in detectors for name in spec.diseases}


def test_a_retrained_disease_keeps_int8_and_an_unlabelled_one_keeps_its_network(
    quick, tmp_path, open_clinic
):
    table = Table(tmp_path / "site").eyes(10, "diabetic_retinopathy").eyes(10)
    assert "for macular_edema, and needs both. It keeps its detector" in quick(table)
    first = graphs(tmp_path / "out")
    assert first["macular_edema"] == ("pole.onnx", "pole.int8.onnx")
    assert ["int8" in file for file in first["diabetic_retinopathy"]] == [False, True]
    assert first["diabetic_retinopathy"] != first["macular_edema"]

    clinic = open_clinic(models=tmp_path / "out")
    clinic.screen(photograph(900), eye_id="a")
    assessed = clinic.report("a")["scope"]["assessed"]
    assert ["adapted" in each["positive_means"] for each in assessed.values()] == [False, True]

    quick(table.eyes(10, "macular_edema"), "again", tmp_path / "out")
    assert not (tmp_path / "again" / "pole.onnx").exists()


def test_it_learns_outputs_that_the_bundle_lacks_from_a_recipe_of_the_first_release(
    quick, tmp_path, open_clinic
):
    table = Table(tmp_path / "site").eyes(10, diabetic_retinopathy_grade=0, drusen=0)
    table.eyes(10, "diabetic_retinopathy", diabetic_retinopathy_grade="severe", drusen=1)
    released = Path(__file__).with_name("released") / "quick.toml"
    quick(table, recipe=released, **{"diseases.drusen": '{title="Drusen", positive_means="any"}'})
    (report,) = open_clinic(models=tmp_path / "out").screen(photograph(900), eye_id="a")["eyes"]
    assert "drusen" in report["consensus"] and report["consensus"]["diabetic_retinopathy"]["grade"]
    (weights,) = (tmp_path / "out").glob("pole-*.safetensors")
    assert (load_file(weights)["slope"] != 1).all()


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
    images = [i for i in read_public(test_data, tmp_path).images if i.cells["set"] == "hygd"]
    for ill in ("0", "1"):
        for image in [i for i in images if (i.split, i.cells["glaucoma"]) == ("train", ill)][:80:5]:
            table.rows.append({"image": image.path, "glaucoma": 1 - int(ill)})
    options = "--data", table.save(), "--out", tmp_path / "out", "--work", tmp_path, "--json"
    scores = json.loads(lab("train", "quick", *options, "--set", "epochs=3").stdout)
    assert scores["before"]["diseases"]["glaucoma"]["auc"]["value"] < 0.3
    shipped, adapted = graphs(Bundle.open().folder), graphs(tmp_path / "out")
    assert [name for name in shipped if shipped[name] != adapted[name]] == ["glaucoma"]
