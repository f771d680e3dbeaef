import json
from math import erfc, sqrt

import pytest

from tests.tables import Table, lab
from training.evaluation.selective_eating import z_test


def test_the_z_test_is_the_pooled_two_sided_one_of_the_papers_table_3():
    pooled = (233 + 61) / (1290 + 242)
    z = (61 / 242 - 233 / 1290) / sqrt(pooled * (1 - pooled) * (1 / 1290 + 1 / 242))
    assert z_test((233, 1290), (61, 242)) == pytest.approx(erfc(z / sqrt(2)))
    assert round(z_test((233, 1290), (61, 242)), 2) == 0.01
    assert z_test((3, 9), (0, 0)) is z_test((0, 9), (0, 5)) is None


def test_each_disease_is_scored_on_good_mixed_and_poor_images(bundle, tmp_path):
    table = Table(tmp_path).eyes(4, "glaucoma", quality="good").eyes(8, quality="good")
    table.eyes(1, "glaucoma", poor=True, quality="good", macular_edema=1)
    table.eyes(3, "glaucoma", poor=True, shows=0.1, quality="poor").eyes(2, poor=True)
    study = "selective-eating", table.save(), "--models", bundle
    found = json.loads(lab(*study, "--json", "--plot", tmp_path / "roc.png").stdout)
    glaucoma = found["diseases"]["glaucoma"]
    assert found["images"] == {"good": 12, "mixed": 18, "poor": 6}
    assert [glaucoma[q]["sensitivity"]["value"] for q in found["images"]] == [1, 5 / 8, 1 / 4]
    assert glaucoma["p_value"] == z_test((4, 12), (4, 6))
    assert found["overlap"] == {"glaucoma": 3, "none": 2, "macular_edema + glaucoma": 1}
    assert found["poor_flagged"] == 1 and (tmp_path / "roc.png").stat().st_size
    assert "3 of 16 images are poor" in lab(*study, "--labelled-quality").stdout
