"""The shipped bundle against its card, and against the floors that any successor must keep."""

import pytest

from app.exchange.coding import Split
from app.inference.bundle import SHIPPED, Bundle
from training.data.public import read_public
from training.evaluation.card import diseases, gate, steadiness
from training.evaluation.card.not_retinas import on_other_pictures
from training.evaluation.card.reader import Reader
from training.evaluation.card.sections import rewrite_figures


@pytest.fixture(scope="module")
def reader(test_data, tmp_path_factory):
    work = tmp_path_factory.mktemp("card")
    return Reader(Bundle.open(), read_public(test_data, work), [Split.TEST], work, threads=2)


def values(figures):
    return {(figure.what, figure.measured_on): figure.value for figure in figures}


def test_the_card_is_of_these_weights():
    assert Bundle.open().manifest.weights_id in (SHIPPED / "MODEL_CARD.md").read_text("utf-8")


def test_the_bundle_is_small_and_validated_nowhere():
    assert sum(file.stat().st_size for file in SHIPPED.iterdir()) <= 50e6
    assert not Bundle.open().manifest.validations


def test_only_the_figures_are_rewritten(tmp_path):
    card = tmp_path / "card.md"
    card.write_text("Use\n<!-- figures -->\nold\n<!-- end of figures -->\nCredit\n")
    rewrite_figures(card, "new \\1\n")
    assert card.read_text() == "Use\n<!-- figures -->\nnew \\1\n<!-- end of figures -->\nCredit\n"


def test_no_patient_is_in_two_splits_and_hrf_is_only_tested_on(reader):
    splits = {(image.person, image.split) for image in reader.table.images}
    assert len(splits) == len({patient for patient, _ in splits})
    assert {case.image.split for case in reader.cases("hrf")} == {"test"}


def test_each_disease_keeps_its_floor(reader):
    found = values(diseases.on_labelled_sets(reader))
    assert found["Any retinopathy: AUC", "IDRiD"] >= 0.88
    assert found["Moderate or worse: AUC", "IDRiD"] >= 0.88
    assert found["Edema: AUC", "IDRiD"] >= 0.88
    assert found["Glaucoma: AUC", "HRF"] >= 0.75


def test_an_optos_eyes_pictures_keep_their_floor_of_agreement(reader):
    assert (
        values(steadiness.on_consistency(reader))["mCon", "Optos eyes with several images"] >= 0.6
    )


def test_the_gate_passes_good_images_of_unseen_optos_eyes(reader):
    assert (
        values(gate.on_real_images(reader))["Good images passed", "Optos, model-labelled"] >= 0.85
    )


def test_what_is_no_retina_or_false_colour_gets_no_finding(reader):
    assert [f.value for f in on_other_pictures(reader) if f.what == "No finding given"] == [1, 1]
