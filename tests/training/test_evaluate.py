import json

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, cohen_kappa_score, f1_score
from typer.testing import CliRunner

from app.cli import cli as screen_cli
from app.screening.findings import Label
from tests.tables import Table, lab
from training.evaluation.metrics import Answer, paper_metrics

TRUTH = """image,eye,macular_edema,glaucoma,notes
a,1,1,suspicious,x
b,1,1,suspicious,y
c,2,0,absent,
d,2,0,absent,
e,3,0,present,
f,3,0,present,
g,4,1,unclear,
"""
SAID = """Image;Macular edema;Glaucoma;notes
G;1;present;
F;0;present;
E;0;present;
D;suspicious;absent;
C;1;absent;
B;0;absent;
A;1;suspicious;
"""


@pytest.fixture
def compare(tmp_path):
    def run(truth, said, *options, status=0):
        (tmp_path / "truth.csv").write_text(truth)
        (tmp_path / "said.csv").write_text(said)
        tables = tmp_path / "truth.csv", "--predictions", tmp_path / "said.csv"
        return lab("evaluate", *tables, *options, status=status)

    return run


def test_a_worked_example(compare):
    scores = json.loads(compare(TRUTH, SAID, "--json").stdout)
    # Edema: 2 true positives, 1 missed, 2 false alarms, 2 true negatives. Glaucoma: 1 wrong of 6.
    expected = {
        "mAcc": (4 / 7 + 5 / 6) / 2,
        "mF1": (4 / 7 + (4 / 5 + 2 / 3 + 1) / 3) / 2,
        "mKappa": ((4 / 7 - 24 / 49) / (1 - 24 / 49) + (5 / 6 - 1 / 3) / (1 - 1 / 3)) / 2,
        "mCon": (2 / 3 + 2 / 3) / 2,
        "mAccCon": (1 / 3 + 2 / 3) / 2,
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    assert scores["diseases"]["macular_edema"]["confusion"] == [[2, 2], [1, 2]]


@pytest.mark.parametrize(("disease", "average"), [("glaucoma", "macro"), ("edema", "binary")])
def test_metrics_equal_scikit_learns(disease, average):
    levels = list(Label) if disease == "glaucoma" else [Label.ABSENT, Label.PRESENT]
    truth, said = np.random.default_rng(0).integers(len(levels), size=(2, 200))
    pairs = enumerate(zip(truth, said, strict=True))
    found = paper_metrics(
        disease, [Answer(levels[t], levels[s], None, n, "") for n, (t, s) in pairs]
    )
    assert found == {
        "F1": pytest.approx(f1_score(truth, said, average=average)),
        "Kappa": pytest.approx(cohen_kappa_score(truth, said)),
        "Acc": pytest.approx(accuracy_score(truth, said)),
        "Con": None,
        "AccCon": None,
    }


def test_a_missing_or_doubled_prediction_is_reported_by_row(compare):
    said = compare(TRUTH, SAID.replace("G;1", "F;1"), status=1).output
    assert "row 7: said.csv has rows for it that differ" in said
    assert "row 8: said.csv has no row" in said


def test_an_eye_on_another_date_is_another_visit(compare):
    truth = "image,eye,date,drusen\na,1,2025-01-01,0\nb,1,2026-01-01,1"
    scores = json.loads(compare(truth, "image,drusen\na,0\nb,1", "--json").stdout)
    assert (scores["mAcc"], scores["mCon"]) == (1, None)


def test_a_bundle_scores_as_its_own_csv_does_and_owns_up_to_the_ungradable(bundle, tmp_path):
    table = Table(tmp_path / "site").eyes(3, "glaucoma", images=2, quality="good")
    table.eyes(1, "glaucoma", shows=0.2, quality="good").eyes(4, quality="good")
    labels = table.eyes(2, "glaucoma", poor=True, quality="poor").save()
    plot = tmp_path / "roc.png"
    scores = json.loads(
        lab("evaluate", labels, "--models", bundle, "--json", "--plot", plot).stdout
    )
    glaucoma = scores["diseases"]["glaucoma"]
    assert glaucoma["sensitivity"]["value"] == 6 / 7 and glaucoma["unanswered_positives"] == 2
    assert scores["gate"]["auc"]["value"] == 1 and plot.stat().st_size

    screened = CliRunner().invoke(
        screen_cli, ["screen", str(table.folder), "--csv"], env={"RETINA_MODELS": str(bundle)}
    )
    (tmp_path / "said.csv").write_text(screened.stdout)
    again = lab("evaluate", labels, "--predictions", tmp_path / "said.csv", "--json")
    assert json.loads(again.stdout)["diseases"] == scores["diseases"]


def test_identical_images_count_once_or_are_reported(bundle, tmp_path):
    table = Table(tmp_path).eyes(2, split="test")
    (tmp_path / "1.jpg").write_bytes((tmp_path / "0.jpg").read_bytes())
    assert "1 distinct images" in lab("evaluate", table.save(), "--models", bundle).stdout
    table.rows[1].update(split="train", glaucoma=1)
    said = lab("evaluate", table.save(), "--models", bundle, status=1).output
    assert "row 3: its image is identical to row 2's, but its split differs" in said
    assert "but its glaucoma differs" in said
