"""The shipped bundle against its card, and against the floors that any successor must keep."""

import pytest

from app.inference.bundle import SHIPPED, Bundle
from app.inference.networks import Networks
from training.card import diseases, gate
from training.card.not_retinas import on_other_pictures
from training.card.reader import Reader
from training.card.sections import rewrite_figures
from training.data.public import read_public_sets


@pytest.fixture(scope="module")
def reader(test_data):
    return Reader(Networks(Bundle.open(), 2, "cpu"), read_public_sets(test_data), "test")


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
    splits = {(image.patient, image.split) for image in reader.images}
    assert len(splits) == len({patient for patient, _ in splits})
    assert {image.split for image in reader.images if image.source == "hrf"} == {"test"}


def test_retinopathy_and_edema_keep_their_floor(reader):
    found = values(diseases.on_labelled_sets(reader))
    assert found["Retinopathy AUC", "IDRiD test"] >= 0.88
    assert found["Edema AUC", "IDRiD test"] >= 0.88


def test_the_gate_passes_good_images_of_unseen_optos_eyes(reader):
    passed = next(gate.on_real_images(reader))
    assert (passed.what, passed.value >= 0.85) == ("Good images passed", True)


def test_what_is_no_retina_gets_no_finding(reader):
    assert next(on_other_pictures(reader)).value == 1
