import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from app.screening.criteria import wilson_lower_bound
from app.screening.validation import Tally
from training.evaluation.intervals import auc, proportion, weighted_auc


def test_wilson_matches_newcombes_example_and_the_services_bound():
    estimate = proportion(81, 263)
    assert f"{estimate:.4f}" == "0.3080 (0.2553–0.3662)"
    assert estimate.low == pytest.approx(wilson_lower_bound(Tally(81, 263)))


def test_a_figure_that_is_undefined_is_none():
    assert proportion(0, 0) is None
    assert auc([1, 1], [0.2, 0.3]) is None
    assert auc([], []) is None


def test_a_replicate_equals_scikit_learns_with_ties_and_weights():
    rng = np.random.default_rng(0)
    positive, rank, weights = (
        rng.random(80) < 0.3,
        rng.integers(9, size=80),
        rng.integers(4, size=80),
    )
    expected = roc_auc_score(positive, rank, sample_weight=weights)
    assert weighted_auc(positive, rank, weights) == pytest.approx(expected)


def test_copies_of_a_patient_do_not_narrow_the_interval():
    rng = np.random.default_rng(0)
    labels = rng.random(60) < 0.5
    scores = labels + rng.normal(size=60)
    once = auc(labels, scores)
    copies = labels.repeat(5), scores.repeat(5)
    grouped, naive = auc(*copies, groups=np.arange(60).repeat(5)), auc(*copies)
    assert once.low < once.value == roc_auc_score(labels, scores) < once.high
    assert (grouped.low, grouped.high) == pytest.approx((once.low, once.high))
    assert naive.high - naive.low < 0.6 * (once.high - once.low)
