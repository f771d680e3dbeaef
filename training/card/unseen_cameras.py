"""Glaucoma on a camera that was never seen: the disc recipe, trained again without each set."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from app.imaging.views import LandmarkView
from app.inference.manifest import DetectorSpec
from app.inference.runtime import Session
from training.card.diseases import accuracy
from training.card.figures import Figure
from training.data.public import GLAUCOMA, PublicImage
from training.detector.disc_lessons import disc_view, has_disc
from training.recipes.schema import SmallDetector
from training.shipped import build_detector

_SETS = {"kim": "Kim", "acrima": "ACRIMA", "hygd": "HYGD"}


def on_unseen_cameras(
    disc: DetectorSpec, images: list[PublicImage], work: Path
) -> Iterator[Figure]:
    aucs = []
    for source, title in _SETS.items():
        recipe = SmallDetector.model_validate({**disc.recipe, "leave_out": source})
        spec, (file, *_) = build_detector("disc", recipe, images, work)
        session, rule = Session(file, threads=1), spec.diseases[GLAUCOMA].rule
        assert isinstance(spec.view, LandmarkView)
        graded = [
            (image, rule.decide(tuple(session.run(disc_view(image, spec.view))[GLAUCOMA])))
            for image in images
            if image.source == source and has_disc(image)
        ]
        figures = list(accuracy(GLAUCOMA, f"{title}, left out of training whole", graded))
        aucs.append(figures[0].value)
        yield from figures
    yield Figure("Glaucoma AUC, mean", "the three sets", f"{fmean(aucs):.3f}", len(aucs))
