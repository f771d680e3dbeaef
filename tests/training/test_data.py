"""Splits, batches, augmentation and the cache."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.exchange.coding import Split
from app.exchange.labels import read_labels
from app.imaging.decode import decode
from app.imaging.views import WholeView, see
from app.screening.findings import Label
from app.screening.refusal import Refusal
from tests.pictures import photograph
from tests.tables import Table
from training.data.cache import cache_images
from training.data.cohort import distinct_cases
from training.data.lessons import TableLessons, augment, pack
from training.data.splits import DLIFS_SHARES, split_by_person, trust_split, with_validation
from training.recipes.loading import load_recipe
from training.recipes.schema import Augmentation
from training.runs import WHOLE, cache_whole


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
    by_person = split_by_person(found, ["d"], DLIFS_SHARES)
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
    batches = pack(eyes, size, np.random.default_rng(0))
    assert sorted(image for batch in batches for image in batch) == [i for e in eyes for i in e]
    assert max(map(len, batches)) <= size
    for eye in (eye for eye in eyes if len(eye) <= size):
        assert any(set(eye) <= set(batch) for batch in batches)


def test_augmentation_crops_at_random_flips_both_ways_and_brightens():
    pixels = np.random.default_rng(0).integers(200, size=(4, 8, 3), dtype=np.uint8)
    how, rng = Augmentation(rotation=0, brightness=(2, 2)), np.random.default_rng(0)
    seen = {augment(pixels, WholeView(6, 4, "height"), how, rng).tobytes() for _ in range(200)}
    bright = np.minimum(2 * pixels.astype(int), 255).astype(np.uint8)
    assert seen == {
        bright[:, left : left + 6][::down, ::across].tobytes()
        for left in range(3)
        for down in (1, -1)
        for across in (1, -1)
    }


@pytest.mark.parametrize("size", [(390, 307), (307, 307), (500, 300)])
def test_training_is_scored_on_the_view_that_the_service_cuts(tmp_path, size):
    table = read_labels(Table(tmp_path).eyes(1, "glaucoma", size=size).save(), [])
    view = WholeView(80, 64, "height")
    cache = cache_whole(table, view, tmp_path)
    lessons = TableLessons(cache.cases, cache, WHOLE, view, {}, load_recipe("trustdetector"))
    served = see(view, decode(table.images[0].path.read_bytes()).pixels)
    assert np.abs(lessons.plain(cache.cases[0]).astype(int) - served).mean() < 0.5


def test_an_image_is_decoded_once_until_it_or_its_view_changes(tmp_path):
    table, decoded = read_labels(Table(tmp_path).eyes(3).save(), []), []

    def count(how):
        cache_images(table, tmp_path, lambda p: decoded.append(p) or {"v": np.zeros(1)}, how)
        return len(decoded)

    assert (count("a"), count("a"), count("b")) == (3, 3, 6)
    (tmp_path / "1.jpg").write_bytes(photograph(99))
    assert count("b") == 7


def test_damaged_images_are_reported_by_row(tmp_path):
    table = read_labels(Table(tmp_path).eyes(3).save(), [])
    (tmp_path / "0.jpg").write_bytes(b"")
    (tmp_path / "2.jpg").write_bytes(photograph()[:900])
    with pytest.raises(Refusal, match=r"row 2: The file is empty.*\n  row 4: .*truncated"):
        cache_whole(table, WholeView(8, 8, "pad"), tmp_path)
