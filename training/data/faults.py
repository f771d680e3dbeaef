"""Simulated faults to train the gate on, from mild to severe.

Each returns the faulty view and how far each pixel is hidden, from which the label follows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from app.imaging.views import Landmarks
from training.data.camera import Canvas, blur, clouds

_BORDERLINE = 0.3
"""A degree of hiding that meets no criterion and clears none."""


@dataclass(frozen=True)
class Scene:
    canvas: Canvas
    landmarks: Landmarks

    @property
    def side(self) -> int:
        return len(self.canvas)

    @property
    def lit(self) -> Canvas:
        """Where the camera records anything: no fault shows outside it."""
        return (self.canvas[..., 0] + self.canvas[..., 1] > 14).astype(np.float32)

    @property
    def colour(self) -> Canvas:
        return np.asarray(self.canvas.sum((0, 1)) / (self.lit.sum() + 1), np.float32)

    def axes(self, angle: float, origin: Canvas) -> tuple[Canvas, Canvas]:
        """Coordinates across and along a direction, in fractions of the view."""
        rows, columns = np.mgrid[: self.side, : self.side].astype(np.float32)
        x, y = (columns - float(origin[0])) / self.side, (rows - float(origin[1])) / self.side
        sin, cos = float(np.sin(angle)), float(np.cos(angle))
        return x * cos + y * sin, y * cos - x * sin

    def near_the_pole(self, rng: Generator) -> Canvas:
        target = self.landmarks.disc if rng.random() < 0.4 else self.landmarks.fovea
        spread = 0.25 * self.landmarks.distance if rng.random() < 0.6 else 0.25 * self.side
        return np.asarray(np.array(target) + rng.normal(0, spread, 2))

    def cover(self, colour: Canvas, alpha: Canvas) -> Canvas:
        alpha = (alpha * self.lit)[..., None]
        return np.asarray(self.canvas * (1 - alpha) + colour * alpha, np.float32)


Faulty = tuple[Canvas, Canvas]


def _hidden(amount: float, good_up_to: float, poor_from: float) -> float:
    return 0 if amount <= good_up_to else 1 if amount >= poor_from else _BORDERLINE


def _opaque(alpha: Canvas) -> Canvas:
    return np.asarray(np.clip((alpha - 0.4) / 0.4, 0, 1), np.float32)


def _patch(scene: Scene, rng: Generator) -> Canvas:
    """A soft, ragged ellipse."""
    across, along = scene.axes(rng.uniform(0, np.pi), scene.near_the_pole(rng))
    pole = scene.landmarks.distance / scene.side * rng.uniform(0.2, 1.3)
    radius = pole if rng.random() < 0.6 else rng.uniform(0.1, 0.45)
    reach = np.hypot(across, along * rng.uniform(0.6, 1.5)) / radius
    reach += clouds(rng, scene.side, 8) * rng.uniform(0, 0.15)
    return np.asarray(np.clip(0.7 + (1 - reach) / rng.uniform(0.03, 0.9), 0, 1), np.float32)


def _region(scene: Scene, rng: Generator, everywhere: float) -> Canvas:
    whole = rng.random() < everywhere
    return np.ones((scene.side, scene.side), np.float32) if whole else _patch(scene, rng)


def _lid_margin(
    scene: Scene, rng: Generator, angle: float, retreat: float
) -> tuple[Canvas, Canvas]:
    """Coordinates along a lid's margin, and the depth behind it."""
    across, along = scene.axes(angle, np.array(scene.landmarks.fovea))
    return across, along - retreat + rng.uniform(-0.3, 0.9) * across**2


def _lid_angle(rng: Generator) -> float:
    return float(rng.choice([0, np.pi, np.pi / 2, -np.pi / 2], p=[0.42, 0.42, 0.08, 0.08]))


def _strands(scene: Scene, rng: Generator, depth: Canvas, angle: float, count: int) -> Canvas:
    strands = np.zeros(depth.shape, np.uint8)
    roots = np.argwhere(np.abs(depth) < 0.01)[:, ::-1]
    length, thickness = rng.uniform(0.06, 0.5) * scene.side, rng.uniform(1, 6)
    steps = np.linspace(0, 1, 6)[:, None]
    for root in roots[rng.integers(len(roots), size=count)] if len(roots) else ():
        heading = angle - np.pi / 2 + rng.normal(0, 0.25) + rng.normal(0, 0.25) * steps
        path = np.hstack([np.cos(heading), np.sin(heading)]) * steps * length * rng.uniform(0.5, 1)
        width = max(1, round(thickness * rng.uniform(0.5, 1)))
        cv2.polylines(strands, [(root + path).astype(np.int32)], False, (255,), width, cv2.LINE_AA)
    return blur(strands.astype(np.float32) / 255, rng.uniform(0.4, 2))


def _skin(scene: Scene, rng: Generator) -> Canvas:
    tones = [scene.colour * rng.uniform(0, 0.25), scene.colour * rng.uniform(0.5, 2.5)]
    tones += [np.array([1, rng.uniform(0.55, 1.2), rng.uniform(0, 0.6)]) * rng.uniform(20, 230)]
    texture = 1 + rng.uniform(0, 0.2) * clouds(rng, scene.side, int(rng.integers(3, 12)))
    return np.asarray(tones[rng.integers(3)] * texture[..., None], np.float32)


def eyelid(scene: Scene, rng: Generator) -> Faulty:
    angle = _lid_angle(rng) + rng.normal(0, 0.15)
    alpha = shade = np.zeros((scene.side, scene.side), np.float32)
    for turn in (0, np.pi)[: rng.choice([1, 2], p=[0.7, 0.3])]:
        _, depth = _lid_margin(scene, rng, angle + turn, rng.uniform(0.05 if turn else -0.2, 0.33))
        alpha = np.maximum(alpha, np.clip(0.7 + depth / rng.uniform(0.003, 0.08), 0, 1))
        if rng.random() < 0.6:
            shade = np.maximum(shade, _strands(scene, rng, depth, angle + turn, 12) * 0.7)
    shaded = Scene(scene.canvas * (1 - shade[..., None]), scene.landmarks)
    return shaded.cover(_skin(scene, rng), alpha), _opaque(np.maximum(alpha, shade))


def lashes(scene: Scene, rng: Generator) -> Faulty:
    angle = _lid_angle(rng) + rng.normal(0, 0.2)
    _, depth = _lid_margin(scene, rng, angle, rng.uniform(0, 0.4))
    alpha = _strands(scene, rng, depth, angle, int(np.exp(rng.uniform(2, 5.6))))
    # Behind its roots a fringe is a solid shadow.
    alpha = np.maximum(alpha, np.clip(depth / 0.06, 0, 1) * (rng.random() < 0.5))
    alpha = np.clip(alpha * rng.uniform(0.8, 1.4), 0, 0.95)
    colour = scene.colour * (rng.uniform(0, 0.2) if rng.random() < 0.85 else rng.uniform(1.5, 2.5))
    # A vessel cannot be followed through a dense fringe, gaps or not.
    return scene.cover(colour, alpha), np.clip(blur(alpha, 4) * 1.5 - 0.1, 0, 1)


def out_of_focus(scene: Scene, rng: Generator) -> Faulty:
    # In disc-to-fovea distances. The macula's vessels are about 0.01 wide.
    sigma = float(np.exp(rng.uniform(np.log(0.004), np.log(0.09))))
    pixels = sigma * scene.landmarks.distance
    if rng.random() < 0.3:
        length = 2 * round(3 * pixels) + 1
        streak = np.zeros((length, length), np.float32)
        streak[length // 2] = 1
        turn = cv2.getRotationMatrix2D((length // 2, length // 2), rng.uniform(0, 180), 1)
        kernel = cv2.warpAffine(streak, turn, (length, length))
        blurred = cv2.filter2D(scene.canvas, -1, kernel / kernel.sum())
    else:
        blurred = blur(scene.canvas, pixels)
    region = _region(scene, rng, 0.75)
    canvas = scene.canvas + (blurred - scene.canvas) * region[..., None]
    # A blur of under a pixel is for the close-up to see: the whole view is not asked about it.
    visible = max(0.017, 1.1 / scene.landmarks.distance)
    return canvas, _opaque(region) * _hidden(sigma, 0.008, visible)


def haze(scene: Scene, rng: Generator) -> Faulty:
    density = rng.choice([rng.uniform(0.1, 0.4), rng.uniform(0.7, 0.97)], p=[0.35, 0.65])
    scattered = blur(scene.canvas, scene.side * rng.uniform(0.04, 0.12))
    tint = scene.colour + rng.uniform(0, 1) * (rng.uniform(60, 220) - scene.colour)
    veil = scattered + rng.random() * (tint.astype(np.float32) - scattered)
    region = _region(scene, rng, 0.65)
    return scene.cover(veil, region * density), _opaque(region) * _hidden(density, 0.4, 0.7)


def underexposed(scene: Scene, rng: Generator) -> Faulty:
    # The mean of red and green that is left, of 255.
    level = float(np.exp(rng.uniform(np.log(2.5), np.log(50))))
    region = _region(scene, rng, 0.6)
    gain = min(1, level / (float(scene.colour[:2].mean()) + 1))
    if region.min() < 1:
        gain, level = (rng.uniform(0, 0.12), 0) if level < 20 else (rng.uniform(0.5, 0.8), 255)
    canvas = scene.canvas * (1 - region * (1 - gain))[..., None]
    return canvas, _opaque(region) * _hidden(-level, -30, -17)


def overexposed(scene: Scene, rng: Generator) -> Faulty:
    gain = rng.uniform(80, 420) / (float(scene.colour[1]) + 1)
    lift = rng.uniform(0, 150) * (rng.random() < 0.3)
    canvas = scene.canvas * max(1, gain) + lift * scene.lit[..., None]
    return np.minimum(canvas, 255), np.clip((blur(canvas[..., 1], 1.5) - 235) / 25, 0, 1)


def glare(scene: Scene, rng: Generator) -> Faulty:
    alpha = _patch(scene, rng) * rng.uniform(0.85, 1)
    colour = np.array([rng.uniform(190, 270), rng.uniform(190, 270), rng.uniform(0, 255)])
    return scene.cover(colour.astype(np.float32), alpha), _opaque(alpha)


def off_centre(scene: Scene, rng: Generator) -> Faulty:
    """The edge of the camera's field cuts across the posterior pole."""
    _, depth = _lid_margin(scene, rng, rng.uniform(0, 2 * np.pi), rng.uniform(-0.3, 0.35))
    beyond = np.clip(0.5 + depth / 0.005, 0, 1)
    return scene.canvas * (1 - beyond[..., None]), beyond


FAULTS: dict[str, Callable[[Scene, Generator], Faulty]] = {
    "eyelid": eyelid,
    "lashes": lashes,
    "blur": out_of_focus,
    "haze": haze,
    "underexposed": underexposed,
    "overexposed": overexposed,
    "glare": glare,
    "off_centre": off_centre,
}
