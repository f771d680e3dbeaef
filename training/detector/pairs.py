"""Optos eyes, which have no disease labels and join training through EyeCon."""

from collections import defaultdict

from numpy.random import Generator

from training.data.public import PublicImage


class OptosPairs:
    """Draws indices into `images`, giving every eye the same chance."""

    def __init__(self, images: list[PublicImage]) -> None:
        numbers = {image.eye: number for number, image in enumerate(images)}
        self.eyes = [numbers[image.eye] for image in images]
        by_eye = defaultdict(list)
        for index, image in enumerate(images):
            if self.takes(image):
                by_eye[image.eye].append(index)
        self._all = list(by_eye.values())
        self._clear = [eye for eye in self._all if images[eye[0]].clear_pole]

    @staticmethod
    def takes(image: PublicImage) -> bool:
        return image.source == "optos" and image.quality == "good"

    def pair(self, rng: Generator) -> list[int]:
        """Two images of one eye. An eye with one image gives it twice, to be augmented two ways."""
        eye = self._all[rng.integers(len(self._all))]
        return list(rng.choice(eye, 2, replace=len(eye) == 1).tolist())

    def clear(self, rng: Generator) -> int:
        return int(rng.choice(self._clear[rng.integers(len(self._clear))]))
