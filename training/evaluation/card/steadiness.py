"""Whether one eye gets one answer: in each of its pictures, and when a picture changes a little."""

from collections.abc import Iterator
from io import BytesIO

import numpy as np
from PIL import Image, ImageChops, ImageEnhance

from app.imaging.decode import decode
from app.imaging.picture import Picture
from app.screening.findings import EDEMA, GLAUCOMA, RETINOPATHY
from training.data.cohort import Case
from training.data.splits import grouped
from training.evaluation.card.figures import Figure, share
from training.evaluation.card.reader import Reader, flagged, picture, retouched

_ODIR_IMAGES = 150


def on_consistency(reader: Reader) -> Iterator[Figure]:
    """mCon is the paper's, over its three diseases."""
    read = [(c, found) for c in reader.left_out("optos") if (found := reader.findings(c))]
    eyes = [eye for eye in grouped(read, lambda pair: pair[0].image.eye).values() if len(eye) > 1]
    agreed, on = [], "Optos eyes with several images"
    for name, disease in reader.diseases.items():
        same = [len({found[name].label for _, found in eye}) == 1 for eye in eyes]
        positive = [flagged(found[name]) for eye in eyes for _, found in eye]
        yield share(f"{disease.title} Con ({sum(positive)} of {len(positive)} positive)", on, same)
        agreed += same if name in (EDEMA, RETINOPATHY, GLAUCOMA) else []
    yield share("mCon", on, agreed)


def on_small_changes(reader: Reader) -> Iterator[Figure]:
    sets = {"Optos": reader.left_out("optos"), "ODIR": reader.left_out("odir")[:_ODIR_IMAGES]}
    for on, cases in sets.items():
        pairs = [
            (how, first[name], finding)
            for case in cases
            if (first := reader.findings(case))
            for how, changed in _changes(case)
            for name, finding in reader.findings(changed).items()
        ]
        for how, own in [*grouped(pairs, lambda pair: pair[0]).items(), ("any of these", pairs)]:
            kept = [flagged(a) == flagged(b) for _, a, b in own]
            move = np.quantile([abs(a.probability - b.probability) for _, a, b in own] or 0, 0.95)
            yield share(f"Positive or negative kept: {how}", on, kept)
            yield Figure(f"95th percentile of the move: {how}", on, f"{move:.3f}", len(own), move)


def _changes(case: Case) -> Iterator[tuple[str, Picture]]:
    with Image.open(case.image.path) as original, BytesIO() as file:
        original.save(file, "JPEG", quality=85)
        yield "saved at JPEG quality 85", decode(file.getvalue())
    seen = picture(case)
    for factor in (0.8, 1.2):
        yield (
            "20% brighter or darker",
            retouched(seen, ImageEnhance.Brightness(seen.pixels).enhance(factor)),
        )
    yield "shifted by five pixels", retouched(seen, ImageChops.offset(seen.pixels, 4, 3))
