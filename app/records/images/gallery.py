"""Stored images as people see them, drawn within a bound on memory."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from threading import Semaphore
from typing import IO

from app.imaging import renditions
from app.imaging.decode import declared_pixels
from app.records.images.store import ImageStore
from app.screening.assessment import Heatmap
from app.screening.refusal import Refusal

_AT_ONCE = 2


class Gallery:
    def __init__(
        self, store: ImageStore, turn_for: Callable[[int, int], AbstractContextManager[object]]
    ) -> None:
        """`turn_for` takes pixels and bytes. Uploads share it: large images go one at a time."""
        self._store, self._turn_for = store, turn_for
        self._decoding = Semaphore(_AT_ONCE)

    def rendition(self, sha256: str, side: int | None, obscured: Heatmap | None = None) -> bytes:
        return self._draw(sha256, partial(renditions.rendition, side=side, obscured=obscured))

    def overlay(self, heatmap: Heatmap, size: tuple[int, int], side: int | None) -> bytes:
        with self._turn_for(0 if side else size[0] * size[1], 0):
            return renditions.overlay(heatmap, size, side)

    def thumbnails(self, addresses: Sequence[str], side: int) -> list[bytes | None]:
        """None for an original that is lost or damaged."""

        def thumbnail(sha256: str) -> bytes | None:
            try:
                return self._draw(sha256, partial(renditions.thumbnail, side=side))
            except Refusal:
                return None

        with ThreadPoolExecutor(_AT_ONCE, thread_name_prefix="thumbnail") as pool:
            return list(pool.map(thumbnail, addresses))

    def _draw(self, sha256: str, draw: Callable[[IO[bytes]], bytes]) -> bytes:
        with self._store.open_intact(sha256) as file:
            pixels, size = declared_pixels(file), file.seek(0, os.SEEK_END)
            file.seek(0)
            with self._turn_for(pixels, size), self._decoding:
                return draw(file)
