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

from app.imaging.views import LandmarkView, Pixels, see
from app.inference.bundle import Bundle
from app.inference.manifest import DetectorSpec
from app.inference.networks import Networks
from app.pipeline.cpu import cpu_quota
from benchmarks.papers import BACKBONES
from training.card.diseases import TITLES, labelled_sets
from training.card.reader import Reader, picture
from training.data.public import GLAUCOMA, PublicImage, read_public_sets
from training.detector.disc_lessons import disc_view, has_disc
from training.progress import tracked
from training.shipped import PARTS

_EPOCHS, _BATCH, _TOP_PLACES = 12, 16, 6


def larger_network_rows(data: Path) -> list[list[str]]:
    reader = Reader(Networks(Bundle.open(), cpu_quota(), "cpu"), read_public_sets(data), "test")
    rows = [["AUC", "measured on", "ours", "ConvNeXt-T, frozen", "difference"]]
    for spec in reader.networks.bundle.manifest.detectors:
        assert isinstance(spec.view, LandmarkView)
        wanted = [image for image in reader.images if spec.diseases.keys() <= image.grades.keys()]
        training = [image for image in wanted if image.split == "train" and has_disc(image)]
        views = [disc_view(image, spec.view) for image in training]
        features = _features(spec, [*views, *(view[:, ::-1] for view in views)])
        for disease, on, images in labelled_sets(reader):
            if disease not in spec.diseases:
                continue
            head = _learn(features, _truth(training, disease).repeat(2), disease)
            passed = [image for image in images if reader.assessment(image).scores]
            views = [_served_view(reader, image, spec.view) for image in passed]
            with torch.no_grad():
                scores = _score(head, _features(spec, views), disease)
            ours = [1 - reader.assessment(image).scores[disease][0] for image in passed]
            small, large = (roc_auc_score(_truth(passed, disease), s) for s in (ours, scores))
            rows.append(
                [TITLES[disease], on, f"{small:.3f}", f"{large:.3f}", f"{small - large:+.3f}"]
            )
    return rows


def _served_view(reader: Reader, image: PublicImage, view: LandmarkView) -> Pixels:
    seen = picture(image)
    return see(view, seen.pixels, reader.landmarks(image, seen))


def _truth(images: list[PublicImage], disease: str) -> Tensor:
    return torch.tensor([float(image.grades[disease] > 0) for image in images])


def _features(spec: DetectorSpec, views: list[Pixels]) -> Tensor:
    """As images by places by channels, after the shipped detector's own normalisation."""
    network = PARTS[Path(spec.file).stem].network(BACKBONES["detector"], True, list(spec.diseases))
    network.trunk.eval()
    features: list[Tensor] = []
    network.norm.register_forward_hook(lambda _, __, out: features.append(out.half()))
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
