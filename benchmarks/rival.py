"""The rival: the papers' two networks behind LitServe.

python -m benchmarks.rival BUNDLE PORT RUNTIME PRECISION WORKERS THREADS BATCH
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import litserve
import numpy as np
from fastapi import Request

from app.imaging.views import Pixels
from benchmarks.papers import BACKBONES, plain_views, torch_network

Network = Callable[[Pixels], Any]


def _onnxruntime(path: Path, threads: int, batch: int) -> Network:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if batch == 1:
        options.add_free_dimension_override_by_name("batch", 1)
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda images: session.run(None, {"image": images})[0]


def _openvino(path: Path, threads: int, batch: int) -> Network:
    """In bf16 where the CPU has it, which is OpenVINO's default."""
    # OpenVINO reports its own import to Intel unless this module is missing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    model = openvino.Core().read_model(path)
    if batch == 1:
        model.reshape([1, *list(model.input().partial_shape)[1:]])
    settings = {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
    compiled = openvino.Core().compile_model(model, "CPU", settings)
    return lambda images: compiled(images)[0]


def _torch(path: Path, threads: int, batch: int) -> Network:
    import torch

    torch.set_num_threads(threads)
    network = torch_network(path.stem).to(memory_format=torch.channels_last)
    bf16 = torch.cpu._is_avx512_bf16_supported()

    def run(images: Pixels) -> Any:
        with torch.inference_mode(), torch.autocast("cpu", enabled=bf16):
            return next(iter(network(torch.from_numpy(images)).values())).numpy()

    return run


RUNTIMES = {"onnxruntime": _onnxruntime, "openvino": _openvino, "torch": _torch}


class Papers(litserve.LitAPI):
    def __init__(
        self, bundle: Path, runtime: str, precision: str, threads: int, batch: int
    ) -> None:
        super().__init__(batch, batch_timeout=0.005 if batch > 1 else 0, api_path="/v1/screen")
        suffix = ".int8.onnx" if precision == "int8" else ".onnx"
        self.graphs = [bundle / f"{name}{suffix}" for name in BACKBONES]
        self.runtime, self.threads = runtime, threads

    def setup(self, device: str) -> None:
        load, batch = RUNTIMES[self.runtime], self.max_batch_size
        self.networks = [load(graph, self.threads, batch) for graph in self.graphs]

    def decode_request(self, request: Request, **_: Any) -> tuple[Pixels, Pixels]:
        return plain_views(request["image"].file.read())

    def predict(self, views: Any, **_: Any) -> Any:
        batched = self.max_batch_size > 1
        inputs = zip(*(views if batched else [views]), strict=True)
        gate, detector = (n(np.stack(x)) for n, x in zip(self.networks, inputs, strict=True))
        answers = [
            {"poor": float(p), "scores": s.tolist()} for p, s in zip(gate, detector, strict=True)
        ]
        return answers if batched else answers[0]


if __name__ == "__main__":
    bundle, port, runtime, precision, workers, threads, batch = sys.argv[1:]
    api = Papers(Path(bundle), runtime, precision, int(threads), int(batch))
    server = litserve.LitServer(api, "cpu", 1, workers_per_device=int(workers), timeout=False)
    server.run(
        "127.0.0.1", port, num_api_servers=1, log_level="warning", generate_client_file=False
    )
