"""IDRiD's lesions, lifted off their retina so that they can be laid on another."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from app.imaging.views import LandmarkView, Pixels, see
from training.data.camera import Canvas, blur
from training.data.public import PublicImage
from training.detector.small import LESIONS


@dataclass(frozen=True)
class Lesions:
    masks: Pixels
    """A channel for each of `LESIONS`, 0 to 255."""
    change: Canvas
    """By what share each pixel differs from the healthy tissue around it; 0 outside the lesions."""


def lesion_masks(image: PublicImage, view: LandmarkView) -> Pixels:
    assert image.lesion_mask
    with Image.open(image.lesion_mask) as mask:
        bits = np.array(mask)
    layers = [Image.fromarray((bits >> bit & 1) * 255) for bit in range(len(LESIONS))]
    return np.dstack([see(view, layer, image.landmarks(layer.size)) for layer in layers])


def lift(pixels: Pixels, masks: Pixels) -> Lesions:
    canvas = pixels.astype(np.float32)
    covered = cv2.dilate((masks.max(2) > 40).astype(np.uint8), np.ones((3, 3), np.uint8))
    tissue = ((1 - covered) * (canvas[..., 0] > 20)).astype(np.float32)[..., None]
    # The wide blur takes over inside lesions that the narrow one cannot see across.
    stack = np.dstack([canvas * tissue, tissue])
    sums = blur(stack, 3) + 0.02 * blur(stack, 16)
    healthy = sums[..., :3] / (sums[..., 3:] + 1e-6)
    alpha = blur(covered.astype(np.float32), 0.7) * (canvas[..., 0] > 20)
    return Lesions(masks, np.clip((canvas - healthy) / (healthy + 8), -0.9, 2) * alpha[..., None])
