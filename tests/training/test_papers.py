"""Each paper recipe and table, end to end at a tiny size."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from app.inference.bundle import Bundle
from app.inference.runtime import Session
from tests.clinic import eventually, free_port
from tests.pictures import DISEASES, encode, photograph, picture
from tests.tables import Table, lab, settings
from tests.training.starts import shipped_in_miniature
from training.evaluation.saliency import load_dlifs, saliency

pytestmark = pytest.mark.trains
TINY = {"backbone": "test_resnet", "pretrained": "false", "workers": 0, "batch_size": 8}
TINY |= {"view.width": 48, "view.height": 48, "epochs": 1, "warmup_epochs": 0}


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    """Each disease makes a picture greener, which no flip or turn hides."""
    table = Table(tmp_path_factory.mktemp("hospital"))
    for ill in (0, 1):
        grades = dict.fromkeys([*DISEASES, "lattice_or_breaks", "exudation_or_drusen"], ill)
        grades["glaucomatous_neuropathy"] = ill
        table.eyes(10, "diabetic_retinopathy" if ill else None, images=2, quality="good", **grades)
    table.eyes(3, "diabetic_retinopathy", quality="good", glaucoma="suspicious", macular_edema="")
    return table.eyes(8, poor=True, quality="poor").save()


@pytest.fixture
def command(labels, bundle, tmp_path):
    def arguments(recipe, name, start=bundle, **changes):
        places = "--out", tmp_path / name, "--work", tmp_path / f"{name}-work", "--models", start
        return ["train", recipe, "--data", labels, *places, *settings(TINY | changes), "--json"]

    return lambda *given, **changes: list(map(str, arguments(*given, **changes)))


def weights(folder):
    (file,) = folder.glob("*.safetensors")
    return load_file(file)


def test_trustdetector_learns_is_served_and_voids_the_evidence(
    command, labels, tmp_path, open_clinic
):
    gentle = {"augmentation.brightness_probability": 0, "learning_rate": 0.01, "epochs": 12}
    scores = json.loads(lab(*command("trustdetector", "out", **gentle)).stdout)["test"]
    assert scores["diseases"]["diabetic_retinopathy"]["Acc"] == scores["mCon"] == 1

    clinic = open_clinic(models=tmp_path / "out")
    ill = clinic.screen(photograph(900, diabetic_retinopathy=0.9), eye_id="a")["eyes"][0]
    well = clinic.screen(photograph(901), site="validated", eye_id="b")["eyes"][0]
    assert ill["consensus"]["diabetic_retinopathy"]["label"] == "present"
    assert (ill["recommendation"], well["recommendation"]) == ("refer", "review")

    (file,) = (tmp_path / "out").glob("trustdetector-*.onnx")
    answers = Session(file, 1).run(np.zeros((48, 48, 3), np.uint8))
    assert [len(answers[name]) for name in DISEASES] == [2, 2, 3]
    again = "validate", labels, "--models", tmp_path / "out", "--out", tmp_path / "validated"
    assert "The bundle was trained on this patient" in lab(*again, status=1).stdout


def test_dlifs_learns_to_turn_poor_images_back_and_shows_where_it_looks(
    command, labels, bundle, tmp_path, open_clinic
):
    start = shipped_in_miniature(tmp_path / "start", bundle)
    trained = lab(*command("dlifs", "out", start, epochs=3, learning_rate=0.01))
    assert json.loads(trained.stdout)["test"]["gate"]["auc"]["value"] == 1

    # The detector still needs the landmarks, which the starting gate cannot find in blue.
    blue = encode(Image.fromarray(np.array(picture(902)) + np.uint8([0, 0, 40])))
    clinic = open_clinic(models=tmp_path / "out")
    images = clinic.screen(photograph(900), photograph(901, poor=True), blue, eye_id="a")["images"]
    assert [image["status"] for image in images] == ["screened", "ungradable", "ungradable"]
    assert [image["quality"]["causes"] for image in images] == [[], [], ["landmarks_not_found"]]
    assert images[0]["anatomy"]["laterality"] == "left"

    lab("saliency", labels.parent / "0.jpg", "--models", tmp_path / "out", "--out", tmp_path)
    with Image.open(tmp_path / "1-0-poor.png") as drawn:
        assert drawn.size == (96, 48)
    network, _ = load_dlifs(Bundle.open(tmp_path / "out"), "poor")
    pixels = np.array(picture(size=(48, 48)))
    gradients = saliency(network, "poor", pixels)[1]
    row, column = np.unravel_index(gradients.argmax(), gradients.shape)
    nudged = torch.tensor(pixels, dtype=torch.float32).repeat(4, 1, 1, 1)
    nudged[[1, 2, 3], row, column, [0, 1, 2]] += 0.2
    logits = network.read(nudged).logits["poor"][:, 1]
    assert (logits - logits[0]).abs().max() / 0.2 == pytest.approx(gradients.max(), rel=0.2)


def test_the_downstream_systems_join_a_bundle_and_are_reported(
    command, bundle, tmp_path, open_clinic
):
    start = bundle
    for recipe in ("ldrb", "gon", "red"):
        assert "8 images are marked poor" in lab(*command(recipe, recipe, start, copies=1)).stderr
        start = tmp_path / recipe
    clinic = open_clinic(models=start)
    clinic.screen(photograph(900), eye_id="a")
    added = "lattice_or_breaks", "glaucomatous_neuropathy", "exudation_or_drusen"
    assert set(clinic.report("a")["consensus"]) == {*DISEASES, *added}
    assert clinic.get("/v1/eyes/a/report.pdf").status_code == 200


def test_a_killed_run_ends_with_the_weights_of_a_whole_one(command, tmp_path):
    killed = command("trustdetector", "killed", epochs=8)
    with subprocess.Popen([sys.executable, "-m", "training", *killed]) as process:
        eventually(lambda: list(tmp_path.glob("killed-work/*/checkpoint.pt")), 300)
        process.kill()
    assert "goes on after epoch" in lab(*killed).stderr
    lab(*command("trustdetector", "whole", epochs=8))
    torch.testing.assert_close(weights(tmp_path / "killed"), weights(tmp_path / "whole"))


def test_two_processes_share_the_batches_and_write_one_bundle(command, tmp_path):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    meeting = ["--master-addr", "127.0.0.1", "--master-port", str(free_port())]
    training = ["-m", "training", *command("trustdetector", "out", epochs=2, alpha=0)]
    result = subprocess.run([*launcher, *meeting, *training], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["bundle"] == Bundle.open(tmp_path / "out").id
    (checkpoint,) = tmp_path.glob("out-work/*/checkpoint.pt")
    # 38 training images make five batches, of which each process takes three.
    assert {int(s["step"]) for s in torch.load(checkpoint)["optimiser"]["state"].values()} == {6}


@pytest.fixture
def table(labels, tmp_path):
    def run(number, *options, data=labels):
        return lab("table", number, "--data", data, "--work", tmp_path, *settings(TINY), *options)

    return run


def test_table_2_trains_each_of_the_papers_backbones(table, tmp_path):
    few = Table(tmp_path / "few")
    for split in ("train", "test"):
        few.eyes(1, split=split).eyes(1, split=split, **dict.fromkeys(DISEASES, 1))
    rows = json.loads(table(2, "--seeds", 1, "--json", data=few.save()).stdout)["rows"]
    assert list(rows)[:5] == ["ResNet-50", "SENet", "Swin-T", "ConvNeXt V1", "ConvNeXt V2"]
    assert all(0 <= row["mAcc"]["mean"] <= 1 for row in rows.values()) and len(rows) == 6


def test_tables_3_and_4_give_mean_and_sd_and_share_their_runs(table, tmp_path):
    ablation = json.loads(table(3, "--seeds", 2, "--json").stdout)
    accuracy = ablation["rows"]["without EyeCon"]["mAcc"]
    assert accuracy["sd"] == pytest.approx(np.std(accuracy["seeds"], ddof=1))
    curves = [json.loads(file.read_text()) for file in tmp_path.glob("*/curves.jsonl")]
    unused = sorted((line["eye_con"] == 0, line["rank"] == 0) for line in curves)
    assert unused == 2 * [(False, False)] + 2 * [(False, True)] + 2 * [(True, False)]

    shown = table(4, "--seeds", 2).stdout
    assert shown.count("| α ") == 5 and "validation images" in shown
    assert len(list(tmp_path.glob("*/means.json"))) == 6 + 8
