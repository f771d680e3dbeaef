"""The shipped recipe for a few steps, on a few real images of each set."""

import csv

import pytest

from app.inference.bundle import Bundle
from tests.tables import lab
from training.data.splits import grouped

pytestmark = pytest.mark.trains
ADDED = """
extends = "shipped"

[pole.diseases.drusen]
title = "Drusen"
positive_means = "drusen, as the labels graded them"
"""
TINY = """
[{name}]
epochs = 1
warmup_epochs = 0
batches_per_epoch = 3
batch_size = 8
pretrained = false
backbone = "test_{kind}"
view = {{ width = 64 }}
"""
KINDS = ("set", "split", "diabetic_retinopathy_grade", "macular_edema", "glaucoma", "tumour")


def test_a_column_and_three_lines_add_a_disease_that_is_then_served(
    test_data, tmp_path, open_clinic
):
    lab("prepare", "all", test_data, "--out", labels := tmp_path / "labels.csv")
    rows = [r for r in csv.DictReader(labels.open(encoding="utf-8-sig")) if r["split"] != "test"]
    kinds = grouped(rows, lambda row: (*(row[name] for name in KINDS), not row["mask"]))
    few = [same[0] | {"drusen": len(same) % 2} for same in kinds.values()]
    with labels.open("w", newline="") as file:
        writer = csv.DictWriter(file, few[0])
        writer.writeheader()
        writer.writerows(few)
    tiny = "".join(
        TINY.format(name=name, kind="resnet" if name == "gate" else "convnext")
        for name in ("gate", "pole", "disc", "periphery")
    )
    (recipe := tmp_path / "drusen.toml").write_text(ADDED + tiny)
    changes = ["gate.view.height=64", "gate.close_up.width=64"]
    options = "--data", labels, "--work", tmp_path, *(f"--set={change}" for change in changes)
    lab("train", recipe, *options, "--out", tmp_path / "all")

    manifest = Bundle.open(tmp_path / "all").manifest
    assert not manifest.validations and not set(manifest.files) & {
        *Bundle.open().manifest.files
    } - {"seen.json"}
    assert [spec.camera for spec in manifest.detectors] == [None, None, "ultra_widefield"]

    # A gate that has taken three steps finds no disc, so serve the pole behind the shipped one.
    others = (f"--set={name}=false" for name in ("gate", "disc", "periphery"))
    again = lab("train", recipe, *options, *others, "--out", tmp_path / "pole")
    assert "goes on after epoch 1" in again.stderr
    eye = (test_data / "optos" / "half" / "1713.jpg").read_bytes()
    (report,) = open_clinic(models=tmp_path / "pole").screen(eye, eye_id="e")["eyes"]
    assert report["scope"]["assessed"]["drusen"]["title"] == "Drusen"
    assert report["consensus"].keys() == {*manifest.diseases} >= {"drusen", "other_abnormality"}
    assert report["consensus"]["diabetic_retinopathy"]["grade"] is not None
