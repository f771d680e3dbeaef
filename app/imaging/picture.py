"""A decoded image."""

from dataclasses import dataclass

from PIL import Image

WORKING_SIDE = 1500
"""Images are halved for as long as their long side keeps this many pixels."""


@dataclass(frozen=True)
class Picture:
    pixels: Image.Image
    """Upright 8-bit RGB, at working scale."""
    size: tuple[int, int]
    """Width and height of the upright, full-size image."""

    @property
    def reduction(self) -> float:
        """Full-size pixels to one working pixel."""
        return self.size[0] / self.pixels.width
