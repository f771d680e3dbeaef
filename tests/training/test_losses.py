"""Each loss against its equation, written as plain loops."""

from math import exp, log

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from torch.nn import functional

from training.networks import losses
from training.networks.detector import Detector, Reading
from training.networks.objective import DlifsObjective, TrustObjective
from training.recipes.loading import load_recipe
from training.recipes.schema import UNKNOWN

GRADES = st.lists(st.sampled_from([0, 1, 2, UNKNOWN]), min_size=1, max_size=7)


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def likeness(a, b):
    return exp(sum(x * y for x, y in zip(a, b, strict=True)) / 0.07)


def equation_2(probabilities, labels, omega):
    total = 0
    for i in range(len(labels)):
        for c in range(len(omega)):
            total -= (1 - omega[c]) / (len(omega) - 1) * (labels[i] == c) * log(probabilities[i][c])
    return total


def equation_3(u, eyes):
    total = 0
    for i in range(len(u)):
        others = [k for k in range(len(u)) if k != i]
        same_eye = [p for p in others if eyes[p] == eyes[i]]
        for p in same_eye:
            share = likeness(u[i], u[p]) / sum(likeness(u[i], u[k]) for k in others)
            total -= log(share) / len(same_eye)
    return total


def equation_4(v, severity):
    batch, total = [i for i in range(len(v)) if severity[i] != UNKNOWN], 0
    for i in batch:
        others = [k for k in batch if k != i]
        for j in others:
            gap = abs(severity[i] - severity[j])
            rank = [k for k in others if abs(severity[i] - severity[k]) >= gap]
            share = likeness(v[i], v[j]) / sum(likeness(v[i], v[k]) for k in rank)
            total -= log(share) / (len(batch) * (len(batch) - 1))
    return total


def check(loss, leaf, expected):
    assert loss.item() == pytest.approx(expected, abs=1e-9)
    assert torch.autograd.grad(loss, leaf)[0].isfinite().all()


@given(GRADES)
@example([UNKNOWN, UNKNOWN])
def test_class_balanced_cross_entropy_is_equation_2(labels):
    logits, omega = noise(len(labels), 3).requires_grad_(), [0.7, 0.1, 0.2]
    loss = losses.class_balanced_cross_entropy(
        logits, torch.tensor(labels), logits.new_tensor(omega)
    )
    check(loss, logits, equation_2(logits.softmax(1).tolist(), labels, omega))


@given(st.lists(st.integers(0, 3), min_size=1, max_size=8))
@example([0, 1, 2, 3])
@example([0, 0, 0])
@example([0])
def test_eye_consistency_is_equation_3_also_when_no_two_images_share_an_eye(eyes):
    u = functional.normalize(noise(len(eyes), 5)).requires_grad_()
    check(losses.eye_consistency(u, torch.tensor(eyes)), u, equation_3(u.tolist(), eyes))


@given(GRADES)
@example([UNKNOWN, UNKNOWN])
@example([1, UNKNOWN])
def test_rank_contrast_is_equation_4(severity):
    v = functional.normalize(noise(len(severity), 5)).requires_grad_()
    check(losses.rank_contrast(v, torch.tensor(severity)), v, equation_4(v.tolist(), severity))


class Features(Detector):
    width = 5

    def read(self, image):
        return Reading(image, {"edema": image[:, :2], "glaucoma": image[:, 2:]})


@pytest.mark.parametrize("eyes", [[0, 0, 0, 1, 1, 2], [0, 1, 2, 3, 4, 5]])
def test_the_total_is_equation_5(eyes):
    ratios = {"edema": [0.9, 0.1], "glaucoma": [0.7, 0.1, 0.2]}
    labels = {"edema": [1, 1, 1, 0, 0, UNKNOWN], "glaucoma": [0, 0, 0, 1, 1, 2]}
    paper = load_recipe("trustdetector").networks["trustdetector"]
    objective, x = TrustObjective(Features({}), [*ratios.values()], paper), noise(6, 5).float()
    columns = torch.tensor(list(labels.values())).T
    batch = {"image": x, "eye": torch.tensor(eyes), "labels": columns, "severity": columns}

    u, v = (
        functional.normalize(projection(x)).tolist()
        for projection in (objective.eye_projection, objective.rank_projection)
    )
    expected = 0.2 * equation_3(u, eyes)
    for disease, logits in Features({}).read(x).logits.items():
        expected += equation_2(logits.softmax(1).tolist(), labels[disease], ratios[disease])
        expected += 0.1 * equation_4(v, labels[disease])
    assert sum(objective(batch).values()).item() == pytest.approx(expected, rel=1e-5)
    assert len(u[0]) == len(v[0]) == 128 and u != v


class Scores(Detector):
    def read(self, image):
        return Reading(image, self.two_classes(image))


def test_dlifs_loss_is_binary_cross_entropy():
    batch = {
        "image": torch.tensor([[2], [-0.5], [9]]),
        "labels": torch.tensor([[1], [0], [UNKNOWN]]),
    }
    expected = -(log(1 / (1 + exp(-2))) + log(1 - 1 / (1 + exp(0.5)))) / 2
    assert DlifsObjective(Scores({"poor": "binary"}))(batch)["bce"].item() == pytest.approx(
        expected
    )


def test_disagreement_is_the_symmetric_divergence_within_each_eye():
    a, b, _, _ = (torch.distributions.Categorical(logits=row) for row in noise(4, 2))
    expected = torch.distributions.kl_divergence(a, b) + torch.distributions.kl_divergence(b, a)
    torch.testing.assert_close(
        losses.disagreement(noise(4, 2), torch.tensor([7, 7, 8, 9])), expected
    )


@given(st.lists(st.floats(-9, 9), min_size=3, max_size=3))
def test_grades_are_never_out_of_order_whatever_their_heads_say(logits):
    (scores,) = Scores({"d": "graded"})(torch.tensor([logits]))["d"]
    assert scores.min() >= 0 and scores.sum() == pytest.approx(1)
    at_least = [scores[grade:].sum().item() for grade in (1, 2, 3)]
    expected = [1 / (1 + exp(-max(logits[grade:]))) for grade in range(3)]
    assert at_least == pytest.approx(expected, abs=1e-6)
