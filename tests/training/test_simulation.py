"""What the shipped networks learn from: simulated faults and lesions, and an eye's agreement."""

import numpy as np
import pytest
import torch
from PIL import Image

from app.imaging.views import Landmarks, WholeView, see
from app.sample import SAMPLE_IMAGE
from app.screening.quality import CAUSES
from training.card import spoiling
from training.data.camera import placement, warp
from training.detector.lesions import lift
from training.detector.objective import Reading
from training.detector.shipped import disagreement
from training.gate.criteria import UNKNOWN, failed_criteria
from training.gate.faults import FAULTS, Scene

SIDE = 128
MARKS = Landmarks(disc=(21, 58), fovea=(64, 64))


@pytest.fixture(scope="module")
def retina():
    return see(WholeView(SIDE, SIDE, "pad"), Image.open(SAMPLE_IMAGE))


@pytest.mark.parametrize(
    ("rows", "columns", "verdicts"),
    [
        (slice(0, 0), slice(0, 0), [0, 0, 0]),
        (slice(0, 16), slice(None), [0, 0, 0]),
        (slice(0, 32), slice(None), [UNKNOWN, 0, 0]),
        (slice(83, None), slice(None), [1, 0, 0]),
        (slice(44, 84), slice(46, 84), [0, 1, 0]),
        (slice(48, 68), slice(11, 31), [0, 0, 1]),
    ],
)
def test_a_label_follows_from_what_is_hidden(rows, columns, verdicts):
    hidden = np.zeros((SIDE, SIDE), np.float32)
    hidden[rows, columns] = 1
    assert failed_criteria(hidden, np.ones_like(hidden), MARKS) == verdicts


@pytest.mark.parametrize("cause", CAUSES)
def test_each_fault_is_taught_both_as_mild_and_as_poor(retina, cause):
    scene, rng, worst = Scene(retina.astype(np.float32), MARKS), np.random.default_rng(0), set()
    for _ in range(40):
        canvas, hidden = FAULTS[cause](scene, rng)
        assert canvas.shape == retina.shape and np.isfinite(canvas).all()
        verdicts = failed_criteria(hidden, scene.lit, MARKS)
        worst.add(1 if 1 in verdicts else min(verdicts))
    assert {0, 1} <= worst


@pytest.mark.parametrize("cause", CAUSES)
def test_the_measuring_faults_grow_with_their_strength(retina, cause):
    def change(strength):
        fault = spoiling.FAULTS[cause]
        spoiled = fault(Image.fromarray(retina), MARKS, strength, np.random.default_rng(0))
        return np.abs(np.array(spoiled, float) - retina).mean()

    assert change(0) < 0.5
    assert change(spoiling.MILD) < change(spoiling.SEVERE)


@pytest.mark.parametrize("seed", range(8))
def test_a_mark_moves_with_its_pixels(seed):
    rng, source = np.random.default_rng(seed), np.zeros((80, 80), np.float32)
    source[28:33, 48:53] = 1
    shift, flip = rng.normal(0, 0.05, 2), tuple(rng.choice([-1, 1], 2))
    matrix = placement(80, 64, rng.uniform(0.8, 1.5), rng.uniform(-40, 40), shift, flip)
    view = warp(source, matrix, 64)
    centre = [np.average(axis, weights=view) for axis in np.mgrid[:64, :64][::-1]]
    assert centre == pytest.approx(matrix @ (50, 30, 1), abs=0.2)


def test_a_lifted_lesion_keeps_its_contrast_and_nothing_else():
    pixels, masks = np.full((64, 64, 3), 120, np.uint8), np.zeros((64, 64, 4), np.uint8)
    pixels[28:36, 28:36], masks[28:36, 28:36, 1] = 56, 255
    change = lift(pixels, masks).change
    assert change[32, 32] == pytest.approx(-0.5, abs=0.01)
    assert not change[:20].any()


def test_disagreement_is_the_symmetric_divergence_within_each_eye():
    logits = torch.randn(4, 2, generator=torch.Generator().manual_seed(0))
    a, b, _, _ = (torch.distributions.Categorical(logits=row) for row in logits)
    reading = Reading(torch.zeros(4, 1), {"disease": logits})
    expected = torch.distributions.kl_divergence(a, b) + torch.distributions.kl_divergence(b, a)
    torch.testing.assert_close(disagreement(reading, torch.tensor([7, 7, 8, 9])), expected)
