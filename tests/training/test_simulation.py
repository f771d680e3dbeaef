"""What the shipped networks learn from: simulated faults, lesions and masses."""

import numpy as np
import pytest
from PIL import Image

from app.exchange.labels import read_labels
from app.imaging.views import Landmarks, WholeView, see
from app.sample import SAMPLE_IMAGE
from app.screening.quality import CAUSES
from tests.pictures import encode
from training.data.cache import Cache
from training.data.camera import placement, warp
from training.data.criteria import failed_criteria
from training.data.examples import Examples
from training.data.faults import FAULTS, Scene
from training.data.grafts import lift
from training.data.sampling import Draw
from training.evaluation.card import unseen_faults
from training.recipes.loading import load_recipe
from training.recipes.schema import UNKNOWN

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
        fault = unseen_faults.FAULTS[cause]
        faulty = fault(Image.fromarray(retina), MARKS, strength, np.random.default_rng(0))
        return np.abs(np.array(faulty, float) - retina).mean()

    assert change(0) < 0.5
    assert change(unseen_faults.MILD) < change(unseen_faults.SEVERE)


@pytest.mark.parametrize("seed", range(8))
def test_a_mark_moves_with_its_pixels(seed):
    rng, source = np.random.default_rng(seed), np.zeros((80, 80), np.float32)
    source[28:33, 48:53] = 1
    middle, flip = rng.normal(40, 3, 2), rng.choice([-1, 1], 2)
    matrix = placement(middle, (64, 64), rng.uniform(0.7, 1.2), rng.uniform(-40, 40), flip)
    view = warp(source, matrix, (64, 64))
    centre = [np.average(axis, weights=view) for axis in np.mgrid[:64, :64][::-1]]
    assert centre == pytest.approx(matrix @ (50, 30, 1), abs=0.2)


def test_a_lifted_lesion_keeps_its_contrast_and_nothing_else():
    pixels, masks = np.full((64, 64, 3), 120, np.uint8), np.zeros((64, 64, 4), np.uint8)
    pixels[28:36, 28:36], masks[28:36, 28:36, 1] = 56, 255
    change = lift(pixels, masks)
    assert change[32, 32] == pytest.approx(-0.5, abs=0.01)
    assert not change[:20].any()


def test_what_is_laid_on_an_eye_gives_its_labels_and_is_in_both_of_its_pictures(retina, tmp_path):
    spots = np.zeros((SIDE, SIDE), np.uint8)
    spots[::8, ::8] = spots[1::8, ::8] = 2
    Image.fromarray(spots).save(tmp_path / "mask.png")
    rows = ["0,0,,", "1,0,mask.png,", "0,1,,1 0 0.6 0.6"]
    header = (
        "image,disc_x,disc_y,fovea_x,fovea_y,diabetic_retinopathy,other_abnormality,mask,outline"
    )
    lines = [f"{n}.jpg,0.16,0.45,0.5,0.5,{row}" for n, row in enumerate(rows)]
    (tmp_path / "t.csv").write_text("\n".join([header, *lines]))
    for n in range(3):
        (tmp_path / f"{n}.jpg").write_bytes(
            encode(Image.fromarray(retina * np.uint8([1, 1, 0]) // (n + 1)))
        )
    changes = ["pole.view.width=192", "pole.augmentation={lesions=0.5, masses=0.4}"]
    recipe, cache = load_recipe("shipped", changes).networks["pole"], Cache(tmp_path)
    examples = Examples(
        cache.survey(read_labels(tmp_path / "t.csv", recipe.diseases)), cache, recipe
    )
    healthy = [case.image.row for case in examples.cases].index(2)
    found = set()
    for eye in range(40):
        first, second = (examples[Draw(healthy, seed, eye)] for seed in (0, 1))
        _, any_grade, moderate, _, other = first["labels"]
        lesions, mass = (
            (first["places"][..., :-1] == 1).any(),
            (first["places"][..., -1] == 1).any(),
        )
        assert (
            any_grade == moderate and any_grade in (lesions, UNKNOWN) and other in (mass, UNKNOWN)
        )
        assert not (first["labels"] + second["labels"] == 1).any()
        found.add((any_grade, other))
    assert {(0, 0), (1, 0), (0, 1)} <= found
