"""ONNX Runtime sessions, with their threads set on purpose."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from app.imaging.views import Pixels
from app.inference.batching import Batcher
from app.inference.bundle import BundleError
from app.inference.device import CPU, OPTIONS, require_provider, unusable

Outputs: TypeAlias = dict[str, NDArray[np.float32]]
"""A network's answers for one image, by name."""


class Session:
    """Runs an image on all of `threads`, or on its caller's thread alone while `crowded()`.

    Splitting a network between cores shortens one image's wait, and wastes some of each core.
    ONNX Runtime fixes the threads when it loads a graph, so the graph is loaded once for each way.
    It is also loaded once for each size of batch: on CUDA, a convolution keeps the plan for only
    the last shape that it saw.
    """

    def __init__(
        self,
        path: Path,
        threads: int,
        provider: str = CPU,
        batch_size: int = 1,
        crowded: Callable[[], bool] | None = None,
    ) -> None:
        # A batch is padded to a power of two.
        sizes = [1 << power for power in range((batch_size - 1).bit_length() + 1)]
        self._wide = self._narrow = {size: _load(path, threads, provider, size) for size in sizes}
        if crowded and threads > 1 and provider == CPU:
            self._narrow = {size: _load(path, 1, provider, size) for size in sizes}
        self._crowded = crowded or (lambda: False)
        self._names = [output.name for output in self._wide[1].get_outputs()]
        self._batcher = Batcher(self._run_batch, batch_size) if batch_size > 1 else None

    def warm_up(self, pixels: Pixels) -> None:
        """Run every copy of the graph, so that no request is the first that it sees."""
        for size, session in dict.fromkeys([*self._wide.items(), *self._narrow.items()]):
            session.run(None, {"image": np.stack([pixels] * size)})

    def run(self, pixels: Pixels) -> Outputs:
        outputs = self._batcher.run(pixels) if self._batcher else self._run_batch([pixels])[0]
        if not all(np.isfinite(answer).all() for answer in outputs.values()):
            raise ArithmeticError("A network gave an answer that is not a number.")
        return outputs

    def _run_batch(self, images: list[Pixels]) -> list[Outputs]:
        size = 1 << (len(images) - 1).bit_length()
        session = (self._narrow if self._crowded() else self._wide)[size]
        answers = session.run(None, {"image": np.stack(images + images[:1] * (size - len(images)))})
        return [
            {name: answer[index] for name, answer in zip(self._names, answers, strict=True)}
            for index in range(len(images))
        ]


def _load(path: Path, threads: int, provider: str, batch_size: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Threads spin between a network's layers, but not after it: several sessions take turns.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # With every shape known, what follows from shapes alone is worked out once.
    options.add_free_dimension_override_by_name("batch", batch_size)
    _share_one_arena()
    options.add_session_config_entry("session.use_env_allocators", "1")
    # A pattern is one block for a whole run, kept beside the pieces that the first run took.
    options.enable_mem_pattern = False
    if provider != CPU:
        # Finds CUDA and cuDNN where NVIDIA's Python packages put them.
        onnxruntime.preload_dlls()
    try:
        session = onnxruntime.InferenceSession(
            path, options, [(provider, OPTIONS[provider])], enable_fallback=False
        )
    # ONNX Runtime's errors have no common base.
    except Exception as error:
        if provider == CPU:
            raise BundleError(f"ONNX Runtime cannot load {path}: {error}") from error
        raise unusable(provider, error) from error
    require_provider(provider, session.get_providers())
    return session


@cache
def _share_one_arena() -> None:
    """Else each session keeps the memory of its own busiest moment."""
    kind, memory = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, onnxruntime.OrtMemType.DEFAULT
    onnxruntime.create_and_register_allocator(
        onnxruntime.OrtMemoryInfo("Cpu", kind, 0, memory),
        onnxruntime.OrtArenaCfg({}),
    )
