"""Glaucoma on a camera that was never seen: the disc recipe, trained again without each set."""

from collections.abc import Iterator
from pathlib import Path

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
    for source, title in _SETS.items():
        recipe = SmallDetector.model_validate({**disc.recipe, "leave_out": source})
        spec, (file, *_) = build_detector("disc", recipe, images, work)
        session, rule = Session(file, threads=1), spec.diseases[GLAUCOMA].rule
        graded = [
            (image, rule.decide(tuple(session.run(disc_view(image, recipe.view))[GLAUCOMA])))
            for image in images
            if image.source == source and has_disc(image)
        ]
        yield from accuracy(GLAUCOMA, f"{title}, left out of training whole", graded)
