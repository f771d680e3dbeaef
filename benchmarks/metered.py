"""`retina-screen`, adding up the CPU time of some of its steps in a file.

python -m benchmarks.metered FILE serve ...
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

STEPS = {
    "decoding": [("app.imaging.jpeg", "decode_whole"), ("imagecodecs", "jpeg8_decode")],
    "networks": [("app.inference.runtime:onnxruntime.InferenceSession", "run")],
    "cutting views": [("app.imaging.views", "cut")],
}
"""They run on the examiner's thread, so the server must have only one."""


def seconds_so_far(file: Path) -> dict[str, float]:
    return dict(zip(STEPS, np.fromfile(file), strict=True))


def _metered(function: Callable[..., Any], seconds: np.ndarray) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        start = time.thread_time()
        try:
            return function(*arguments, **options)
        finally:
            seconds[0] += time.thread_time() - start

    return call


if __name__ == "__main__":
    from app.cli import main

    totals = np.memmap(sys.argv.pop(1), float, "w+", shape=len(STEPS))
    for step, functions in enumerate(STEPS.values()):
        for place, name in functions:
            owner = resolve_name(place)
            setattr(owner, name, _metered(getattr(owner, name), totals[step:]))
    main()
