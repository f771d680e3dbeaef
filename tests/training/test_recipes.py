"""What recipes say, and what is refused before any training."""

from pathlib import Path

import pytest

from app.exchange.labels import read_labels
from app.imaging.views import WholeView
from tests.pictures import photograph
from tests.tables import Table, lab
from training.recipes.loading import load_recipe
from training.train.planning import plan

TINY = "--set", "view={width=8, height=8, fit='pad'}", "--set", "pretrained=false"


def network(name, *changes):
    (only,) = load_recipe(name, changes).networks.values()
    return only


def test_the_paper_recipes_hold_the_papers_numbers():
    trust, gate = network("trustdetector"), network("dlifs")
    assert (trust.backbone, trust.view) == ("convnext_tiny.fb_in22k", WholeView(640, 512, "height"))
    assert (trust.epochs, trust.warmup_epochs, trust.batch_size) == (150, 20, 32)
    assert (trust.learning_rate, trust.weight_decay) == (5e-5, 0.05)
    assert (trust.alpha, trust.beta, trust.augmentation.rotation) == (0.2, 0.1, 30)
    assert (gate.epochs, gate.patience, gate.copies, gate.weight_decay) == (180, 60, 5, 0)
    assert (gate.augmentation.rotation, gate.augmentation.brightness) == (90, (0.8, 1.6))
    assert gate.view == WholeView(512, 512, "stretch")
    for name in ("ldrb", "gon", "red"):
        assert network(name, "diseases={}") == gate


def test_a_users_recipe_extends_a_built_in_one(tmp_path):
    (tmp_path / "mine.toml").write_text('\ufeffextends = "gon"\nepochs = 3', encoding="utf-8")
    recipe = network(str(tmp_path / "mine.toml"), "view.width=256", "backbone=resnet18")
    assert (recipe.epochs, recipe.view.width, recipe.backbone) == (3, 256, "resnet18")
    assert list(recipe.diseases) == ["glaucomatous_neuropathy"]


def test_whole_recipes_of_the_first_release_load():
    folder = Path(__file__).with_name("released")
    assert network(str(folder / "trustdetector.toml")) == network("trustdetector")
    assert network(str(folder / "dlifs.toml")) == network("dlifs")
    pole = load_recipe(str(folder / "shipped.toml")).networks["pole"]
    assert (pole.backbone, pole.refinement.epochs) == ("convnext_atto.d2_in1k", 14)


@pytest.mark.parametrize(
    ("recipe", "change", "cells", "message"),
    [
        ("trustdetecter", "seed=0", {}, "one of: dlifs"),
        ("trustdetector", "epocs=3", {}, "epocs: Extra inputs"),
        ("trustdetector", "view.width=0", {}, "view"),
        ("trustdetector", "backbone=nonesuch", {}, "cannot build the backbone"),
        ("trustdetector", "seed=0", {"image": "gone.jpg"}, "row 17: there is no image"),
        ("trustdetector", "seed=0", {"glaucoma": "2"}, "row 17: glaucoma is '2'"),
        ("trustdetector", "seed=0", {"patient": "patient-0000"}, "row 17: its macular_edema conf"),
        ("trustdetector", "seed=0", {"image": "0.jpg"}, "row 17: its image is identical"),
        ("dlifs", "seed=0", {}, "learns from quality"),
        ("dlifs", "seed=0", {"quality": "good"}, "0 positive and 1 negative"),
        ("red", "seed=0", {}, "--column YOURS=exudation_or_drusen"),
    ],
)
def test_a_fault_is_named_before_training(bundle, tmp_path, recipe, change, cells, message):
    table = Table(tmp_path).eyes(5, "macular_edema").eyes(5, "diabetic_retinopathy")
    labels = table.eyes(5, "glaucoma").eyes(1, **cells).save()
    places = "--data", labels, "--out", tmp_path / "out", "--work", tmp_path, "--models", bundle
    assert message in lab("train", recipe, *places, *TINY, "--set", change, status=1).output
    assert not list(tmp_path.rglob("checkpoint.pt"))


def test_training_never_writes_over_another_bundle(bundle, tmp_path):
    labels = Table(tmp_path).eyes(8, quality="good").eyes(8, quality="poor").save()
    places = "--data", labels, "--out", bundle, "--work", tmp_path, "--models", bundle
    assert "holds another bundle" in lab("train", "dlifs", *places, *TINY, status=1).output


def test_a_table_that_cannot_be_split_safely_is_named_before_training(bundle, tmp_path):
    table = Table(tmp_path).eyes(4)
    table.rows = [{"image": row["image"], "glaucoma": 0} for row in table.rows]
    places = "--data", table.save(), "--out", tmp_path / "out", "--work", tmp_path
    said = lab("train", "trustdetector", *places, "--models", bundle, status=1).stderr
    assert "neither `patient` nor `eye`, so it cannot be split safely" in said


def test_a_run_is_known_by_its_recipe_and_its_data_and_not_by_its_wording(tmp_path):
    table = Table(tmp_path).eyes(5, "glaucoma", split="train").eyes(5, split="train")

    def name(*changes):
        recipe = load_recipe("trustdetector", changes)
        (run,) = plan(recipe, read_labels(table.save(), recipe.diseases), tmp_path)
        return run.folder.name

    names = [name(), name("seed=1")]
    assert name("workers=0", "diseases.glaucoma.title=Other") == names[0]
    table.rows[0]["glaucoma"] = 0
    names.append(name())
    (tmp_path / "1.jpg").write_bytes(photograph(99))
    names.append(name())
    table.rows[2]["split"] = "validation"
    assert len({*names, name()}) == 5
