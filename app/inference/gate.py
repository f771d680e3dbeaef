"""The quality gate.

A paper-recipe gate looks once and gives only `poor`. The shipped gate looks twice with one network:
at the whole image, to find the disc and fovea and see how much is obscured, and then at the
posterior pole, because fine vessels do not survive shrinking the whole image. Each look gives:

- `criteria`: the probability of each of `CRITERIA`; `causes`: of each of `CAUSES`
- `kind`: the probability of each of `KINDS`
- `landmarks`: disc and fovea as (x, y, confidence), in fractions of the view
- `obscured`: a map
"""

from dataclasses import replace

import numpy as np

from app.imaging.colour import NOT_A_RETINA, require_colour
from app.imaging.picture import Picture
from app.imaging.views import Box, Landmarks, LandmarkView, see
from app.inference.heatmaps import heatmap
from app.inference.manifest import GateSpec
from app.inference.runtime import Outputs, Session
from app.screening.assessment import OBSCURED_MAP, Anatomy, Assessment, Camera, Quality, Side
from app.screening.quality import ADVICE, CAUSES, CRITERIA, GENERAL_ADVICE, LANDMARKS_NOT_FOUND
from app.screening.refusal import Refusal

KINDS = (Camera.ULTRA_WIDEFIELD, Camera.CONVENTIONAL, None)
"""None is anything that is no retina."""
SURE = 0.3
"""The share of a landmark's probability that must lie around its peak."""
_SURELY_NO_RETINA = 0.95
"""When unsure, keep the image: an eye that shows nothing is the one that most needs a referral."""


def run_gate(session: Session, spec: GateSpec, picture: Picture) -> Assessment:
    pixels = see(spec.view, picture.pixels)
    plausible, whole = require_colour(pixels), session.run(pixels)
    if spec.close_up is None:
        poor = float(whole["poor"])
        gradable = poor < spec.threshold
        quality = Quality(poor, gradable, advice=None if gradable else GENERAL_ADVICE)
        gated = Assessment(None, quality, Anatomy())
    else:
        gated = _look_closer(session, spec, spec.close_up, picture, whole)
        plausible &= KINDS[int(whole["kind"].argmax())] is not None
    if plausible or not gated.quality.gradable:
        return gated
    return replace(gated, quality=Quality(spec.threshold, False, advice=GENERAL_ADVICE))


def _look_closer(
    session: Session, spec: GateSpec, close_up: LandmarkView, picture: Picture, whole: Outputs
) -> Assessment:
    *cameras, no_retina = whole["kind"]
    camera = KINDS[int(np.argmax(cameras))]
    if no_retina >= _SURELY_NO_RETINA:
        raise Refusal(
            NOT_A_RETINA,
            "The image does not look like a photograph of a retina. Send the camera's own export.",
        )
    image = picture.pixels
    whole_box = spec.view.box(image.size)
    rough = _landmarks(whole, whole_box)
    close = session.run(see(close_up, image, rough))
    fine = _landmarks(close, close_up.box(image.size, rough))
    # The close-up is scaled by the first look, so two looks that differ much cannot both be right.
    found = close["landmarks"][:, 2].min() >= SURE and 0.6 < fine.distance / rough.distance < 1.6

    criteria = np.array([whole["criteria"][0], *close["criteria"][1:]])
    poor = float(criteria.max())
    failed = tuple(name for name, p in zip(CRITERIA, criteria, strict=True) if p >= spec.threshold)
    if failed:
        cause = CAUSES[int((whole["causes"] * close["causes"]).argmax())]
        quality = Quality(poor, False, failed, (cause,), ADVICE[cause])
    elif not found:
        quality = Quality(spec.threshold, False, (), (LANDMARKS_NOT_FOUND,), GENERAL_ADVICE)
    else:
        quality = Quality(poor, True)
    anatomy = _anatomy(fine, picture.reduction) if found else Anatomy()
    maps = {OBSCURED_MAP: heatmap(whole["obscured"], whole_box, picture)}
    return Assessment(camera, quality, anatomy, maps=maps)


def _landmarks(outputs: Outputs, box: Box) -> Landmarks:
    left, top, right, bottom = box
    disc, fovea = (
        (left + float(x) * (right - left), top + float(y) * (bottom - top))
        for x, y, _ in outputs["landmarks"]
    )
    # Two marks on one spot would make a view with no area.
    return Landmarks(disc, fovea if disc != fovea else (fovea[0] + 1, fovea[1]))


def _anatomy(landmarks: Landmarks, reduction: float) -> Anatomy:
    (disc_x, disc_y), (fovea_x, fovea_y) = landmarks.disc, landmarks.fovea
    # The disc is nasal to the fovea. On an image that lies on its side, that says nothing.
    upright = abs(fovea_x - disc_x) > abs(fovea_y - disc_y)
    side = Side.LEFT if disc_x < fovea_x else Side.RIGHT
    return Anatomy(
        side if upright else None,
        (round(disc_x * reduction), round(disc_y * reduction)),
        (round(fovea_x * reduction), round(fovea_y * reduction)),
    )
