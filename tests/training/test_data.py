"""Splits, batches, augmentation and the cache."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from app.exchange.coding import Split
from app.exchange.labels import read_labels
from app.imaging.decode import decode
from app.imaging.views import LandmarkView, WholeView, see
from app.screening.findings import Label
from app.screening.refusal import Refusal
from tests.pictures import encode, photograph
from tests.tables import Table
from training.data import cache as caching
from training.data.cache import Cache
from training.data.cohort import distinct_cases
from training.data.examples import Examples
from training.data.sampling import Draw, Sampler, pack
from training.data.splits import split_cases, trust_split, with_validation
from training.data.targets import classes
from training.recipes.loading import load_recipe
from training.recipes.schema import UNKNOWN


def network(*changes):
    return load_recipe("trustdetector", changes).networks["trustdetector"]


def cases(tmp_path, rows):
    lines = [f"{number}.jpg,{row}" for number, row in enumerate(rows)]
    (tmp_path / "t.csv").write_text("\n".join(["image,patient,eye,d,split", *lines]))
    return distinct_cases(read_labels(tmp_path / "t.csv", ["d"], need_files=False), {})


def sizes(splits, label=any):
    return [
        sum(label in (any, case.image.labels.get("d")) for case in splits[split]) for split in Split
    ]


def people(splits):
    return Counter(person for part in splits.values() for person in {c.person for c in part})


def test_trustdetectors_split_is_stratified_and_keeps_unclear_eyes_out_of_training(tmp_path):
    labels = [0] * 100 + [1] * 20 + ["unclear"] * 30
    found = cases(tmp_path, [f"p{n},L,{label}," for n, label in enumerate(labels)])
    splits = trust_split(found, ["d"])
    assert sizes(splits, Label.ABSENT) == [80, 10, 10]
    assert sizes(splits, Label.PRESENT) == [16, 2, 2]
    assert sizes(splits, None) == [0, 20, 10]
    assert sizes(trust_split(found, ["d"], train_on_unclear=True), None) == [24, 3, 3]


def test_no_patient_spans_two_splits_unless_asked(tmp_path):
    found = cases(tmp_path, [f"p{n},{s},{int(s == 'L')}," for n in range(60) for s in "LLR"])
    by_person = split_cases(load_recipe("dlifs"), found, ["d"])
    assert sizes(by_person) == [126, 27, 27]
    assert max(people(by_person).values()) == max(people(trust_split(found, ["d"])).values()) == 1
    assert max(people(trust_split(found, ["d"], by_patient=False)).values()) > 1


def test_a_split_column_overrides_and_validation_comes_from_training_alone(tmp_path):
    rows = [f"p{n},L,{n % 2},train" for n in range(10)] + ["p0,R,,test", "q,L,,train"]
    splits = trust_split(cases(tmp_path, rows), ["d"])
    assert sizes(splits) == [11, 0, 1]
    assert sizes(with_validation(splits, ["d"])) == [9, 2, 1]


@given(st.lists(st.integers(1, 11), min_size=1, max_size=30), st.integers(2, 8))
def test_a_batch_holds_all_of_an_eyes_images_that_fit_and_an_epoch_each_image_once(counts, size):
    eyes = [[(eye, n) for n in range(count)] for eye, count in enumerate(counts)]
    packed = pack(eyes, size, np.random.default_rng(0))
    batches = [[image for eye in batch for image in eye] for batch in packed]
    assert sorted(image for batch in batches for image in batch) == [i for e in eyes for i in e]
    assert max(map(len, batches)) <= size
    for eye in (eye for eye in eyes if len(eye) <= size):
        assert any(set(eye) <= set(batch) for batch in batches)


def test_a_mix_draws_each_source_by_its_share_and_each_label_evenly_in_pairs(tmp_path):
    rows = [f"{n}.jpg,{n // 2},{'ab'[n < 20]},{int(n < 4)}" for n in range(100)]
    (tmp_path / "t.csv").write_text("\n".join(["image,eye,set,glaucoma", *rows]))
    found = distinct_cases(read_labels(tmp_path / "t.csv", ["glaucoma"], need_files=False), {})
    mix = "mix=[{where={set=['b']}, share=3, balance=['glaucoma']}, {share=1}]"
    sampler = Sampler(found, network(mix, "agreement=1", "batches_per_epoch=100"))
    draws = [draw for batch in sampler.batches(np.random.default_rng(0)) for draw in batch]
    drawn = [sampler.cases[draw.case] for draw in draws]
    shares = Counter((case.cell("set"), case.cell("glaucoma")) for case in drawn)
    expected = {("b", "1"): 1200, ("b", "0"): 1200, ("a", "0"): 800}
    assert shares == pytest.approx(expected, rel=0.1)
    assert [case.image.eye for case in drawn[::2]] == [case.image.eye for case in drawn[1::2]]
    assert [draw.eye for draw in draws[::2]] == [draw.eye for draw in draws[1::2]]


@pytest.mark.parametrize(
    ("grade", "expected"),
    [
        ("none", [0, 0, 0]),
        ("mild", [1, 0, 0]),
        ("R2", [1, 1, UNKNOWN]),
        ("npdr", [1, UNKNOWN, UNKNOWN]),
        ("proliferative", [1, 1, 1]),
        ("", [UNKNOWN] * 3),
    ],
)
def test_a_grade_teaches_only_the_heads_that_it_decides(tmp_path, grade, expected):
    (tmp_path / "t.csv").write_text(f"image,d_grade\na.jpg,{grade}")
    (image,) = read_labels(tmp_path / "t.csv", ["d"], need_files=False).images
    assert classes(image, {"d": "graded"}) == expected


def test_augmentation_crops_at_random_flips_both_ways_and_brightens(tmp_path):
    pixels = np.random.default_rng(0).integers(200, size=(4, 8, 3), dtype=np.uint8)
    table = read_labels(Table(tmp_path).eyes(1).save(), ["glaucoma"])
    table.images[0].path.write_bytes(encode(Image.fromarray(pixels), "PNG"))
    recipe = network("view={width=6, height=4, fit='height'}", "augmentation={brightness=[2, 2]}")
    examples = Examples(Cache(tmp_path).survey(table), Cache(tmp_path), recipe)
    seen = {examples[Draw(0, seed, 0)]["image"].tobytes() for seed in range(200)}
    bright = np.minimum(2 * pixels.astype(int), 255).astype(np.uint8)
    assert seen == {
        bright[:, left : left + 6][::down, ::across].tobytes()
        for left in range(3)
        for down in (1, -1)
        for across in (1, -1)
    }


@pytest.mark.parametrize("size", [(390, 307), (307, 307)])
@pytest.mark.parametrize("view", [WholeView(80, 64, "height"), LandmarkView(64, 2.6, 0.85, 16)])
def test_training_is_scored_on_the_view_that_the_service_cuts(tmp_path, size, view):
    marks = {"disc_x": 0.3, "disc_y": 0.5, "fovea_x": 0.57, "fovea_y": 0.52}
    table = read_labels(
        Table(tmp_path).eyes(1, "glaucoma", size=size, **marks).save(), ["glaucoma"]
    )
    (case,) = Cache(tmp_path).survey(table)
    (plain,) = Examples(
        [case], Cache(tmp_path), network().model_copy(update={"view": view})
    ).plain()
    served = see(view, decode(case.image.path.read_bytes()).pixels, case.sighting.landmarks)
    assert case.sighting.landmarks.disc == (0.3 * size[0], 0.5 * size[1])
    assert (plain == served).all()


def test_a_view_is_cut_once_until_it_or_its_image_changes(tmp_path, monkeypatch):
    table, cache, cuts = read_labels(Table(tmp_path).eyes(3).save(), []), Cache(tmp_path), []
    monkeypatch.setattr(caching, "see", lambda *given: cuts.append(given) or see(*given))

    def count(side):
        for case in cache.survey(table):
            cache.view(case, WholeView(side, side, "pad"))
        return len(cuts)

    assert (count(8), count(8), count(9)) == (3, 3, 6)
    (tmp_path / "1.jpg").write_bytes(photograph(99))
    assert count(9) == 7


def test_damaged_images_are_reported_by_row(tmp_path):
    table = read_labels(Table(tmp_path).eyes(3).save(), [])
    (tmp_path / "0.jpg").write_bytes(b"")
    (tmp_path / "2.jpg").write_bytes(photograph()[:900])
    with pytest.raises(Refusal, match=r"row 2: The file is empty.*\n  row 4: .*truncated"):
        Cache(tmp_path).survey(table)
