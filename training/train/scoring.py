"""What a network in training makes of images that it does not learn from."""

from collections.abc import Iterable, Iterator
from itertools import islice
from statistics import fmean
from typing import TypeVar

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch.nn import functional
from torch.utils.data import default_collate

from app.imaging.views import Pixels
from training.data.examples import Examples
from training.networks.detector import Detector
from training.networks.gate import GateNetwork, GateObjective
from training.train.loop import VALIDATION_LOSS, processes

T = TypeVar("T")
_BATCH, _GATE_BATCHES = 8, 30


@torch.no_grad()
def logits_of(network: Detector, images: Iterable[Pixels]) -> dict[str, Tensor]:
    """By head."""
    read = [network.read(batch).logits for batch in _on_device(network, images)]
    return {head: torch.cat([each[head] for each in read]).float().cpu() for head in network.heads}


@torch.no_grad()
def scores_of(network: Detector, examples: Examples) -> dict[str, Tensor]:
    """By disease, the class probabilities that a bundle would give for each case."""
    answers = [network(batch) for batch in _on_device(network, examples.plain())]
    names = network.outputs if answers else ()
    return {name: torch.cat([each[name] for each in answers]).float().cpu() for name in names}


@torch.no_grad()
def validation_figures(network: Detector | GateNetwork, examples: Examples) -> dict[str, float]:
    if not examples.cases:
        return {}
    if isinstance(network, GateNetwork):
        objective, device = GateObjective(network), processes().device
        drawn = map(default_collate, _chunks(examples.drawn(_GATE_BATCHES)))
        totals = [sum(objective({k: v.to(device) for k, v in b.items()}).values()) for b in drawn]
        return {VALIDATION_LOSS: fmean(map(float, totals))}
    figures, losses = {}, []
    pairs = zip(logits_of(network, examples.plain()).items(), examples.labels.T, strict=True)
    for (head, logits), labels in pairs:
        errors = functional.cross_entropy(logits, torch.tensor(labels), reduction="none").numpy()
        losses += [errors[labels == level] for level in np.unique(labels[labels >= 0])]
        if len(set(positive := labels[labels >= 0] > 0)) == 2:
            absent = logits.log_softmax(1)[labels >= 0, 0]
            figures[f"{head}_auc"] = float(roc_auc_score(positive, -absent))
    # But for DLIFS, each class weighs the same, so that answering `absent` never wins.
    each = np.concatenate(losses) if examples.recipe.model == "dlifs" else map(np.mean, losses)
    return {VALIDATION_LOSS: fmean(each), **figures} if losses else {}


def _on_device(network: Detector, images: Iterable[Pixels]) -> Iterator[Tensor]:
    network.to(device := processes().device).eval()
    return (torch.from_numpy(np.stack(chunk)).to(device) for chunk in _chunks(images))


def _chunks(items: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(items)
    while chunk := list(islice(rest, _BATCH)):
        yield chunk
