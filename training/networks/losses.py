"""TrustDetector's losses (Hu et al., MICCAI 2024), under the paper's equation numbers."""

import torch
from torch import Tensor
from torch.nn import functional

from training.recipes.schema import UNKNOWN

TEMPERATURE = 0.07
"""Both τ and η."""


def class_balanced_cross_entropy(logits: Tensor, labels: Tensor, ratios: Tensor) -> Tensor:
    """Equation 2 for one disease: a sum over the batch. `ratios` are the classes' shares, ω."""
    weights = (1 - ratios) / (len(ratios) - 1)
    return functional.cross_entropy(logits, labels, weights, ignore_index=UNKNOWN, reduction="sum")


def eye_consistency(u: Tensor, eyes: Tensor) -> Tensor:
    """Equation 3: a sum over anchors, of the mean over each anchor's other images of its eye."""
    others = _others(u)
    same_eye = (eyes[:, None] == eyes) & others
    similarity = u @ u.T / TEMPERATURE
    log_probability = similarity - _log_sum_exp(similarity, others)[:, None]
    return -(log_probability.where(same_eye, 0).sum(1) / same_eye.sum(1).clamp(min=1)).sum()


def rank_contrast(v: Tensor, severity: Tensor) -> Tensor:
    """Equation 4 for one disease: a mean over the ordered pairs whose severity is known."""
    known = severity != UNKNOWN
    v, severity = v[known], severity[known]
    others = _others(v)
    gap = (severity[:, None] - severity).abs()
    # Indexed by i, j, k: is k in Rank(i, j)?
    ranked = (gap[:, None, :] >= gap[:, :, None]) & others[:, None, :]
    similarity = v @ v.T / TEMPERATURE
    log_probability = similarity - _log_sum_exp(similarity[:, None, :], ranked)
    return -log_probability[others].sum() / others.sum().clamp(min=1)


def disagreement(logits: Tensor, eyes: Tensor) -> Tensor:
    """Not in the paper: the symmetric KL divergence, summed over pairs of one eye's images.

    EyeCon draws an eye's features together, which leaves its answers free to differ.
    """
    logs = logits.log_softmax(1)
    gaps = ((logs[:, None] - logs) * (logs.exp()[:, None] - logs.exp())).sum(2)
    return gaps[eyes[:, None] == eyes].sum() / 2


def _others(batch: Tensor) -> Tensor:
    return ~torch.eye(len(batch), dtype=torch.bool, device=batch.device)


def _log_sum_exp(values: Tensor, among: Tensor) -> Tensor:
    # Not minus infinity, whose gradient over an empty set is not a number.
    return values.where(among, -1e4).logsumexp(-1)
