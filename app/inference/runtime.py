"""ONNX Runtime sessions, with their threads set on purpose."""

from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from app.imaging.views import Pixels

Outputs: TypeAlias = dict[str, NDArray[np.float32]]
"""A network's answers for one image, by name."""


class Session:
    def __init__(self, path: Path, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Several sessions take turns; a spinning idle one would starve the one at work.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self._names = [output.name for output in self._session.get_outputs()]
        self.provider: str = self._session.get_providers()[0]

    def run(self, pixels: Pixels) -> Outputs:
        answers = self._session.run(None, {"image": pixels[np.newaxis]})
        if not all(np.isfinite(answer).all() for answer in answers):
            raise ArithmeticError("A network gave an answer that is not a number.")
        return {name: answer[0] for name, answer in zip(self._names, answers, strict=True)}
