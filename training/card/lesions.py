"""Whether the detector looks at lesions.

The lesions are those of IDRiD's masked images that were kept out of training. They are cloned into
Optos poles by Poisson blending, which is not how training lays them on.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from app.imaging.views import Landmarks, Pixels
from app.screening.findings import Label
from training.card.figures import Figure, auc, share
from training.card.reader import Reader, picture, retouched
from training.data.public import RETINOPATHY, PublicImage

_LESION_BITS = 0b1111


def on_blended_lesions(reader: Reader) -> Iterator[Figure]:
    unseen = [i for i in reader.images if (i.source, i.split) == ("idrid", "validation")]
    donors = [image for image in unseen if image.lesion_mask]
    healthy = [image for image in unseen if not image.grades[RETINOPATHY]]
    truth, findings, eyes, rng = [], [], [], np.random.default_rng(0)
    for host in reader.left_out("optos"):
        if host.quality != "good":
            continue
        seen = picture(host)
        target = reader.landmarks(host, seen)
        for donor in (donors[index] for index in rng.permutation(len(donors))[:2]):
            where = _registered(_lesion_mask(donor), donor, target, seen.pixels.size)
            for tissue in (donor, healthy[rng.integers(len(healthy))]):
                graft = _registered(np.array(tissue.pixels()), tissue, target, seen.pixels.size)
                blended = retouched(seen, _cloned(graft, where, np.array(seen.pixels)))
                if finding := reader.finding(reader.read(blended), RETINOPATHY):
                    truth.append(tissue is donor)
                    findings.append(finding)
                    eyes.append(host.eye)
    on = f"lesions of {len(donors)} IDRiD eyes in left-out Optos poles (simulated)"
    labels, lesions = np.array([finding.label for finding in findings]), np.array(truth, bool)
    yield auc("Retinopathy", on, truth, [finding.probability for finding in findings], eyes)
    yield share("Lesions labelled present", on, labels[lesions] == Label.PRESENT)
    yield share("Healthy tissue labelled absent", on, labels[~lesions] == Label.ABSENT)


def on_evidence_maps(reader: Reader) -> Iterator[Figure]:
    for split in ("validation", "train"):
        hits = []
        for image in reader.images:
            if not image.lesion_mask or image.split != split:
                continue
            if heatmap := reader.assessment(image).maps.get(RETINOPATHY):
                row, column = divmod(
                    int(np.frombuffer(heatmap.cells, np.uint8).argmax()), heatmap.columns
                )
                cells = Image.fromarray(_lesion_mask(image)).crop(heatmap.box)
                cells = cells.convert("F").resize(
                    (heatmap.columns, heatmap.rows), Image.Resampling.BOX
                )
                hits.append(np.array(cells)[row, column] > 0)
        yield share("The retinopathy map's peak cell holds a lesion", f"IDRiD masks, {split}", hits)


def _lesion_mask(image: PublicImage) -> Pixels:
    assert image.lesion_mask
    with Image.open(image.lesion_mask) as mask:
        return np.asarray(255 * ((np.array(mask) & _LESION_BITS) > 0), np.uint8)


def _registered(
    pixels: NDArray[np.generic], image: PublicImage, target: Landmarks, size: tuple[int, int]
) -> Pixels:
    """Scaled and turned so that the disc and fovea fall on the target's."""
    source = image.landmarks((pixels.shape[1], pixels.shape[0]))
    assert source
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
