"""Test pictures whose colours tell the tiny bundle what to answer."""

from io import BytesIO

import numpy as np
from PIL import Image

DISEASES = ("macular_edema", "diabetic_retinopathy", "glaucoma")
FULL_GREEN = 150
"""The green of a disease's third of the picture at a probability of 1."""
FULL_BLUE = 60
GRADES = {"none": 0.1, "mild": 0.5, "moderate": 0.7, "severe": 0.9}
"""The probability of retinopathy that a graded tiny bundle gives each grade for."""


def picture(
    seed=0, *, poor=False, size=(192, 144), grade="none", other_abnormality=0, **probabilities
):
    """Each seed is another picture. A disease that is not named has a probability of 0.1."""
    probabilities.setdefault("diabetic_retinopathy", GRADES[grade])
    assert probabilities.keys() <= set(DISEASES)
    width, height = size
    texture = np.random.default_rng(seed).integers(0, 40, (12, 16), np.uint8)
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[..., 0] = np.asarray(Image.fromarray(texture).resize(size)) + (40 if poor else 190)
    for third, disease in zip(np.array_split(pixels, 3, axis=1), DISEASES, strict=True):
        third[..., 1] = round(FULL_GREEN * probabilities.get(disease, 0.1))
    pixels[..., 2] = round(FULL_BLUE * other_abnormality)
    return Image.fromarray(pixels)


def encode(image, kind="JPEG", **options):
    buffer = BytesIO()
    image.save(buffer, kind, **({"quality": 95} if kind == "JPEG" else {}) | options)
    return buffer.getvalue()


def photograph(seed=0, **traits):
    """A `picture` as a JPEG file's bytes."""
    return encode(picture(seed, **traits))
