"""What the networks made of one image."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import TypeAlias

from app.screening.findings import Scores

Point: TypeAlias = tuple[int, int]
"""(x, y) in pixels of the upright, full-size image."""

OBSCURED_MAP = "obscured"


class Side(StrEnum):
    LEFT = "left"
    RIGHT = "right"


class Camera(StrEnum):
    ULTRA_WIDEFIELD = "ultra_widefield"
    CONVENTIONAL = "conventional"


@dataclass(frozen=True)
class Quality:
    poor_probability: float
    gradable: bool
    criteria: tuple[str, ...] = ()
    """The DLIFS criteria that a poor image fails, where the gate can tell."""
    causes: tuple[str, ...] = ()
    advice: str | None = None


@dataclass(frozen=True)
class Anatomy:
    """Each part is None where the gate is unsure."""

    laterality: Side | None = None
    disc: Point | None = None
    fovea: Point | None = None


@dataclass(frozen=True)
class Heatmap:
    """A coarse map of probabilities, to be stretched over `box` when someone asks to see it."""

    box: tuple[int, int, int, int]
    """Left, top, right, bottom in upright, full-size pixels. It may reach past the image."""
    rows: int
    columns: int
    cells: bytes
    """Row by row, 0 to 255."""


@dataclass(frozen=True)
class Assessment:
    camera: Camera | None
    quality: Quality
    anatomy: Anatomy
    scores: dict[str, Scores] | None = None
    """By disease; None unless the image is gradable."""
    maps: dict[str, Heatmap] = field(default_factory=dict)
    """By disease, and `OBSCURED_MAP`. A bundle need not give any."""
