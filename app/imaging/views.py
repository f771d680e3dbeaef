"""The views that the networks see. Training and serving both cut them here."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Pixels: TypeAlias = NDArray[np.uint8]
"""Height by width by RGB."""
Spot: TypeAlias = tuple[float, float]
Box: TypeAlias = tuple[float, float, float, float]
"""Left, top, right, bottom."""

_GROWTH = 2 ** (1 / 8)


@dataclass(frozen=True)
class Landmarks:
    """The centres of the optic disc and the fovea, in the pixels that a view is cut from."""

    disc: Spot
    fovea: Spot

    @property
    def distance(self) -> float:
        return math.dist(self.disc, self.fovea)


@dataclass(frozen=True)
class WholeView:
    """The whole image, in one of three ways.

    `stretch` ignores the aspect ratio (DLIFS). `height` scales the image to the view's height and
    crops or pads its width (TrustDetector). `pad` keeps all of it, with black margins.
    """

    width: int
    height: int
    fit: Literal["stretch", "height", "pad"]

    def box(self, size: tuple[int, int], landmarks: Landmarks | None = None) -> Box:
        across, down = size[0] / self.width, size[1] / self.height
        if self.fit != "stretch":
            across = down = down if self.fit == "height" else max(across, down)
        return _around((size[0] / 2, size[1] / 2), across * self.width, down * self.height)


@dataclass(frozen=True)
class LandmarkView:
    """A square placed and scaled by the disc and fovea: the same retina on every camera."""

    width: int
    span: float
    """The square's side, in disc-to-fovea distances."""
    centre: float
    """Its centre, on the line from the disc (0) to the fovea (1)."""
    grid: int = 0
    """Where set, the square moves in steps of this many of its pixels, and grows in steps too.

    A network's answer wavers when its input shifts by part of its stride. On a grid, marks that
    differ by a pixel mostly give the very same view.
    """

    @property
    def height(self) -> int:
        return self.width

    def box(self, size: tuple[int, int], landmarks: Landmarks | None) -> Box:
        if landmarks is None:
            raise ValueError("This view needs a gate that finds the disc and the fovea.")
        (disc_x, disc_y), (fovea_x, fovea_y) = landmarks.disc, landmarks.fovea
        x, y = disc_x + self.centre * (fovea_x - disc_x), disc_y + self.centre * (fovea_y - disc_y)
        side = self.span * landmarks.distance
        if self.grid:
            side = _GROWTH ** round(math.log(side, _GROWTH))
            step = self.grid * side / self.width
            x, y = step * round(x / step), step * round(y / step)
        return _around((x, y), side, side)


View: TypeAlias = WholeView | LandmarkView


def see(view: View, image: Image.Image, landmarks: Landmarks | None = None) -> Pixels:
    return cut(image, view.box(image.size, landmarks), (view.width, view.height))


def cut(image: Image.Image, box: Box, size: tuple[int, int]) -> Pixels:
    """Resample `box` to `size`. What lies past the image's edge is black."""
    left, top, right, bottom = box
    across, down = (right - left) / size[0], (bottom - top) / size[1]
    x0, x1 = _pixels_inside(left, across, size[0], image.width)
    y0, y1 = _pixels_inside(top, down, size[1], image.height)
    canvas = Image.new(image.mode, size)
    if x0 < x1 and y0 < y1:
        source = (
            max(0, left + x0 * across),
            max(0, top + y0 * down),
            min(image.width, left + x1 * across),
            min(image.height, top + y1 * down),
        )
        part = image.resize((x1 - x0, y1 - y0), Image.Resampling.BICUBIC, source, reducing_gap=1.5)
        canvas.paste(part, (x0, y0))
    return np.array(canvas)


def _pixels_inside(start: float, step: float, count: int, extent: int) -> tuple[int, int]:
    return max(0, round(-start / step)), min(count, round((extent - start) / step))


def _around(centre: Spot, width: float, height: float) -> Box:
    x, y = centre
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2
