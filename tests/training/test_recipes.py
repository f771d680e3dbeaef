"""What recipes say, and what is refused before any training."""

import pytest

from app.imaging.views import WholeView
from tests.tables import Table, lab
from training.recipes.loading import load_recipe

TINY = "--set", "view={width=8, height=8, fit='pad'}", "--set", "pretrained=false"


def test_the_paper_recipes_hold_the_papers_numbers():
    trust, gate = load_recipe("trustdetector"), load_recipe("dlifs")
    assert (trust.backbone, trust.view) == ("convnext_tiny.fb_in22k", WholeView(640, 512, "height"))
    assert (trust.epochs, trust.warmup_epochs, trust.batch_size) == (150, 20, 32)
    assert (trust.learning_rate, trust.weight_decay) == (5e-5, 0.05)
    assert (trust.alpha, trust.beta, trust.augmentation.rotation) == (0.2, 0.1, 30)
    assert (gate.epochs, gate.patience, gate.copies, gate.weight_decay) == (180, 60, 5, 0)
    assert (gate.augmentation.rotation, gate.augmentation.brightness) == (90, (0.8, 1.6))
    assert gate.view == WholeView(512, 512, "stretch")
    for name in ("ldrb", "gon", "red"):
        assert load_recipe(name, ["diseases={}"]) == gate


def test_a_users_recipe_extends_a_built_in_one(tmp_path):
    (tmp_path / "mine.toml").write_text('\ufeffextends = "gon"\nepochs = 3', encoding="utf-8")
    recipe = load_recipe(str(tmp_path / "mine.toml"), ["view.width=256", "backbone=resnet18"])
    assert (recipe.epochs, recipe.view.width, recipe.backbone) == (3, 256, "resnet18")
    assert list(recipe.diseases) == ["glaucomatous_neuropathy"]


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
