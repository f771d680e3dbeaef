"""A quantised copy of a network, for CPUs."""

import copy
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnx import numpy_helper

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
from app.inference.device import CPU

_OPERATORS = ["Conv", "Relu", "MaxPool", "AveragePool", "Concat", "Add", "Mul"]
_WEIGHTS = {"per_channel": True, "reduce_range": True}
"""Seven-bit weights cannot saturate on CPUs without VNNI, so all CPUs answer alike."""
_LEVELS = 64
"""Of such a weight, on each side of zero."""


class _Samples(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, samples: list[Pixels]) -> None:
        self._feeds: Iterator[dict[str, Pixels]] = ({"image": s[np.newaxis]} for s in samples)

    def get_next(self) -> dict[str, Pixels] | None:
        return next(self._feeds, None)


def quantise_convolutions(source: Path, samples: list[Pixels], path: Path) -> None:
    """For a network of convolutions and ReLUs. What comes before and after them stays in fp32."""
    with _folded(source) as folded:
        model = onnx.load(folded)
        trunk = _trunk(model.graph)
        _correct_biases(model, trunk, samples)
        quantize_static(
            model,
            path,
            _Samples(samples),
            op_types_to_quantize=_OPERATORS,
            nodes_to_quantize=trunk,
            activation_type=QuantType.QUInt8,
            **_WEIGHTS,
        )


def quantise_matrices(source: Path, path: Path) -> None:
    """For a ConvNeXt, whose activations need a scale for each image. Narrow layers stay in fp32."""
    with _folded(source) as folded:
        graph = onnx.load(folded).graph
        wide = {t.name for t in graph.initializer if len(t.dims) == 2 and min(t.dims) >= 64}
        nodes = [n.name for n in graph.node if n.op_type == "MatMul" and n.input[1] in wide]
        quantize_dynamic(folded, path, ["MatMul"], nodes_to_quantize=nodes, **_WEIGHTS)


@contextmanager
def _folded(source: Path) -> Iterator[str]:
    """The graph with its fp16 weights cast, since the quantiser looks for plain constants."""
    with TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = f"{folder}/folded.onnx"
        onnxruntime.InferenceSession(source, options, [CPU])
        logging.disable(logging.WARNING)
        try:
            yield options.optimized_model_filepath
        finally:
            logging.disable(logging.NOTSET)


def _trunk(graph: onnx.GraphProto) -> list[str]:
    """From the third convolution to the last that a ReLU follows. The first two are sensitive."""
    nodes = list(graph.node)
    rectified = {node.input[0] for node in nodes if node.op_type == "Relu"}
    places = [i for i, n in enumerate(nodes) if n.op_type == "Conv" and n.output[0] in rectified]
    return [node.name for node in nodes[places[2] : places[-1] + 2] if node.op_type in _OPERATORS]


def _correct_biases(model: onnx.ModelProto, trunk: list[str], samples: list[Pixels]) -> None:
    """Rounding a convolution's weights shifts its mean output. Take that shift out of its bias."""
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    convolutions = [n for n in model.graph.node if n.op_type == "Conv" and n.name in trunk]
    means = _channel_means(model, sorted({node.input[0] for node in convolutions}), samples)
    for node in convolutions:
        weights, bias = (numpy_helper.to_array(tensors[name]) for name in node.input[1:])
        step = np.abs(weights).max((1, 2, 3), keepdims=True) / _LEVELS + 1e-12
        errors, mean = (np.rint(weights / step) * step - weights).sum((2, 3)), means[node.input[0]]
        # In a grouped convolution, each output sees only its own group's inputs.
        groups = mean.reshape(-1, errors.shape[1])
        shift = (errors * groups.repeat(len(errors) // len(groups), 0)).sum(1)
        tensors[node.input[2]].CopyFrom(numpy_helper.from_array(bias - shift, node.input[2]))


def _channel_means(
    model: onnx.ModelProto, names: list[str], samples: list[Pixels]
) -> dict[str, np.ndarray]:
    probe = copy.deepcopy(model)
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnxruntime.InferenceSession(probe.SerializeToString(), None, [CPU])
    means = [
        [values.mean((0, 2, 3)) for values in session.run(names, {"image": sample[np.newaxis]})]
        for sample in samples
    ]
    return {name: np.mean(each, 0) for name, *each in zip(names, *means, strict=True)}
