"""Whether the detector looks at lesions.

The lesions are those of IDRiD's masked images that were kept out of training. They are cloned into
Optos poles by Poisson blending, which is not how training lays them on.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from PIL import Image

from app.exchange.coding import Split
from app.imaging.views import Landmarks, Pixels
from app.screening.findings import RETINOPATHY, Label
from training.data.cohort import Case
from training.data.grafts import lesion_bits
from training.evaluation.card.figures import Figure, auc, share
from training.evaluation.card.reader import Reader, flagged, picture, retouched

_LESION_BITS = 0b1111


def on_blended_lesions(readers: Sequence[Reader], on: str) -> Iterator[Figure]:
    unseen = readers[0].cases("idrid", [Split.VALIDATION])
    donors = [case for case in unseen if case.cell("mask")]
    healthy = [case for case in unseen if case.image.labels[RETINOPATHY] is Label.ABSENT]
    truth, findings, eyes, rng = [], [], [], np.random.default_rng(0)
    for reader, host in ((r, case) for r in readers for case in r.left_out("optos")):
        if host.image.poor is not False or host.cell("tumour") not in ("periphery", "none"):
            continue
        seen, target = picture(host), reader.landmarks(host)
        for donor in donors:
            where = _registered(
                _lesion_mask(donor), readers[0].landmarks(donor), target, seen.pixels.size
            )
            for tissue in (donor, healthy[rng.integers(len(healthy))]):
                source = np.array(picture(tissue).pixels), readers[0].landmarks(tissue)
                graft = _registered(*source, target, seen.pixels.size)
                if found := reader.findings(
                    retouched(seen, _cloned(graft, where, np.array(seen.pixels)))
                ):
                    truth.append(tissue is donor)
                    findings.append(found[RETINOPATHY])
                    eyes.append(host.image.eye)
    on = f"{on}: lesions of {len(donors)} IDRiD eyes in tumour-free poles (simulated)"
    said, lesions = np.array(list(map(flagged, findings)), bool), np.array(truth, bool)
    yield auc("Retinopathy", on, truth, [finding.probability for finding in findings], eyes)
    yield share("Lesions found", on, said[lesions])
    yield share("Healthy tissue called absent", on, ~said[~lesions])


def _lesion_mask(case: Case) -> Pixels:
    return np.asarray(255 * ((lesion_bits(case) & _LESION_BITS) > 0), np.uint8)


def _registered(
    pixels: Pixels, source: Landmarks, target: Landmarks, size: tuple[int, int]
) -> Pixels:
    """Scaled and turned so that the disc and fovea fall on the target's."""
    start, end = (np.array([marks.disc, marks.fovea], np.float32) for marks in (source, target))
    matrix, _ = cv2.estimateAffinePartial2D(start, end)
    smooth = cv2.GaussianBlur(np.asarray(pixels), (0, 0), 0.4 * source.distance / target.distance)
    return np.asarray(cv2.warpAffine(smooth, matrix, size))


def _cloned(graft: Pixels, where: Pixels, host: Pixels) -> Image.Image:
    inside = cv2.erode((graft[..., 0] > 30).astype(np.uint8), np.ones((9, 9), np.uint8))
    # OpenCV takes three pixels off a mask's edge, which would leave nothing of a small lesion.
    mask = cv2.dilate((where > 40).astype(np.uint8), np.ones((11, 11), np.uint8)) * inside * 255
    # At the host's brightness, a lesion keeps its own relative contrast.
    gain = host[inside > 0].mean(0) / (graft[inside > 0].mean(0) + 1)
    matched = np.clip(graft * gain, 0, 255).astype(np.uint8)
    left, top, width, height = cv2.boundingRect(mask)
    centre = left + width // 2, top + height // 2
    return Image.fromarray(cv2.seamlessClone(matched, host, mask, centre, cv2.NORMAL_CLONE))
