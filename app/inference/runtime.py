"""ONNX Runtime sessions, with their threads set on purpose."""

from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from app.imaging.views import Pixels
from app.inference.batching import Batcher
from app.inference.device import CPU, require_provider, unusable

Outputs: TypeAlias = dict[str, NDArray[np.float32]]
"""A network's answers for one image, by name."""


class Session:
    def __init__(self, path: Path, threads: int, provider: str = CPU, batch_size: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Several sessions take turns; a spinning idle one would starve the one at work.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if provider != CPU:
            # Finds CUDA and cuDNN where NVIDIA's Python packages put them.
            onnxruntime.preload_dlls()
        try:
            self._session = onnxruntime.InferenceSession(
                path, options, [provider], enable_fallback=False
            )
        except RuntimeError as error:
            if provider == CPU:
                raise
            raise unusable(provider, error) from error
        require_provider(provider, self._session.get_providers())
        self._names = [output.name for output in self._session.get_outputs()]
        self._batcher = Batcher(self._run_batch, batch_size) if batch_size > 1 else None

    def run(self, pixels: Pixels) -> Outputs:
        outputs = self._batcher.run(pixels) if self._batcher else self._run_batch([pixels])[0]
        if not all(np.isfinite(answer).all() for answer in outputs.values()):
            raise ArithmeticError("A network gave an answer that is not a number.")
        return outputs

    def _run_batch(self, images: list[Pixels]) -> list[Outputs]:
        # Memory grows with each new shape, so batches are padded to a power of two.
        padding = (1 << (len(images) - 1).bit_length()) - len(images)
        answers = self._session.run(None, {"image": np.stack(images + images[:1] * padding)})
        return [
            {name: answer[index] for name, answer in zip(self._names, answers, strict=True)}
            for index in range(len(images))
        ]
