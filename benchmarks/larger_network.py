"""What the small detectors give up: their AUCs beside a ConvNeXt-T's, on the same views.

Fine-tuning ConvNeXt-T whole takes hours on two cores. So its ImageNet-21K trunk stays frozen, and
only a head learns, from the real training images and their mirror images.
"""

from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn
from torch.nn import functional

from app.exchange.coding import Split
from app.imaging.views import Pixels, View, see
from app.inference.bundle import Bundle
from app.pipeline.cpu import cpu_quota
from app.screening.findings import GLAUCOMA
from benchmarks.papers import BACKBONES
from training.data.cohort import Case
from training.data.public import read_public
from training.evaluation.card.diseases import DISC, EXUDATES, MODERATE, SETS
from training.evaluation.card.reader import Reader, picture
from training.progress import tracked
from training.recipes.loading import load_recipe
from training.train.runs import MODELS

_EPOCHS, _BATCH, _TOP_PLACES = 12, 16, 6
_QUESTIONS = [
    (MODERATE, "pole", ["idrid"], "idrid"),
    (EXUDATES, "pole", ["idrid"], "idrid"),
    (DISC, "disc", ["kim", "acrima", "hygd"], "hrf"),
]
"""Each with its network, the sets that the head learns from, and the set that it is tested on."""


def larger_network_rows(data: Path, work: Path) -> list[list[str]]:
    reader = Reader(Bundle.open(), read_public(data, work), [Split.TEST], work, cpu_quota())
    rows = [["AUC", "measured on", "ours", "ConvNeXt-T, frozen", "difference"]]
    for question, name, sources, tested in _QUESTIONS:
        learnt = [case for source in sources for case in reader.cases(source, [Split.TRAIN])]
        learnt = [c for c in learnt if c.sighting.landmarks or reader.assessment(c).anatomy.disc]
        passed = [
            case
            for case in reader.left_out(tested)
            if reader.findings(case) and question.truth(case) is not None
        ]
        taught, truth = (
            torch.tensor([float(question.truth(c)) for c in own]) for own in (learnt, passed)
        )
        head = _learn(
            _features(name, reader, learnt, mirrored=True), taught.repeat(2), question.disease
        )
        with torch.no_grad():
            scores = _score(head, _features(name, reader, passed), question.disease)
        ours = [question.answer(reader.findings(case)[question.disease])[1] for case in passed]
        small, large = (roc_auc_score(truth, each) for each in (ours, scores))
        figures = f"{small:.3f}", f"{large:.3f}", f"{small - large:+.3f}"
        rows.append([question.title, SETS[tested][0], *figures])
    return rows


def _served_view(reader: Reader, case: Case, view: View) -> Pixels:
    return see(view, picture(case).pixels, reader.landmarks(case))


def _features(name: str, reader: Reader, cases: list[Case], mirrored: bool = False) -> Tensor:
    """As images by places by channels, after the shipped detector's own normalisation."""
    changes = [f"{name}.backbone={BACKBONES['detector']}", f"{name}.mirror=false"]
    recipe = load_recipe("shipped", changes).networks[name]
    network, features = MODELS[recipe.model](recipe).eval(), []
    network.norm.register_forward_hook(lambda _, __, out: features.append(out.half()))
    views = [_served_view(reader, case, recipe.view) for case in cases]
    views += [view[:, ::-1] for view in views if mirrored]
    with torch.no_grad(), torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported()):
        for start in tracked(range(0, len(views), 8), "ConvNeXt-T"):
            network.read(torch.tensor(np.stack(views[start : start + 8])))
    return torch.cat(features).flatten(1, 2)


def _score(head: nn.Module, features: Tensor, disease: str) -> Tensor:
    places: Tensor = head(features.float())[..., 0]
    return (places if disease == GLAUCOMA else places.topk(_TOP_PLACES).values).mean(1)


def _learn(features: Tensor, truth: Tensor, disease: str) -> nn.Module:
    torch.manual_seed(0)
    head = nn.Sequential(nn.Linear(features.shape[-1], 64), nn.GELU(), nn.Linear(64, 1))
    optimiser = torch.optim.AdamW(head.parameters(), weight_decay=0.05)
    steps = [b for _ in range(_EPOCHS) for b in torch.randperm(len(truth)).split(_BATCH)]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, len(steps))
    for batch in steps:
        scores = _score(head, features[batch], disease)
        functional.binary_cross_entropy_with_logits(scores, truth[batch]).backward()
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    return head
