"""A quantised copy of a network, for CPUs."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx

import app.inference  # noqa: F401  (switches ONNX Runtime's telemetry off before its import)

# isort: split
import onnxruntime
from onnxruntime.quantization import (
    CalibrationDataReader,
    QuantType,
    quantize_dynamic,
    quantize_static,
)

from app.imaging.views import Pixels

_OPERATORS = ["Conv", "Relu", "MaxPool", "AveragePool", "Concat", "Add", "Mul"]
_WEIGHTS = {"per_channel": True, "reduce_range": True}
"""Seven-bit weights cannot saturate on CPUs without VNNI, so all CPUs answer alike."""


class _Samples(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, samples: list[Pixels]) -> None:
        self._feeds: Iterator[dict[str, Pixels]] = ({"image": s[np.newaxis]} for s in samples)

    def get_next(self) -> dict[str, Pixels] | None:
        return next(self._feeds, None)


def quantise_convolutions(source: Path, samples: list[Pixels], path: Path) -> None:
    """For a network of convolutions and ReLUs. What comes before and after them stays in fp32."""
    with _folded(source) as folded:
        quantize_static(
            folded,
            path,
            _Samples(samples),
            op_types_to_quantize=_OPERATORS,
            nodes_to_quantize=_trunk(onnx.load(folded).graph),
            activation_type=QuantType.QUInt8,
            **_WEIGHTS,
        )


def quantise_matrices(source: Path, path: Path) -> None:
    """For a ConvNeXt, whose activations need a scale for each image. Its heads stay in fp32."""
    with _folded(source) as folded:
        graph = onnx.load(folded).graph
        wide = {t.name for t in graph.initializer if len(t.dims) == 2 and min(t.dims) >= 32}
        nodes = [n.name for n in graph.node if n.op_type == "MatMul" and n.input[1] in wide]
        quantize_dynamic(folded, path, ["MatMul"], nodes_to_quantize=nodes, **_WEIGHTS)


@contextmanager
def _folded(source: Path) -> Iterator[str]:
    """The graph with its fp16 weights cast, since the quantiser looks for plain constants."""
    with TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = f"{folder}/folded.onnx"
        onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
        logging.disable(logging.WARNING)
        try:
            yield options.optimized_model_filepath
        finally:
            logging.disable(logging.NOTSET)


def _trunk(graph: onnx.GraphProto) -> list[str]:
    """The nodes from the first convolution to the last one that a ReLU follows."""
    nodes = list(graph.node)
    rectified = {node.input[0] for node in nodes if node.op_type == "Relu"}
    places = [i for i, n in enumerate(nodes) if n.op_type == "Conv" and n.output[0] in rectified]
    return [node.name for node in nodes[places[0] : places[-1] + 2] if node.op_type in _OPERATORS]
