"""A torch network as an ONNX file, checked against the network."""

import copy
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import nn

from app.imaging.views import Pixels
from app.inference.runtime import Session

TOLERANCE = 0.02
"""Between torch's probabilities and the file's, whose weights are rounded to fp16."""
_LARGE = 256
"""Tensors with fewer numbers are constants and biases, which keep their precision."""


class ParityError(Exception):
    """The exported file does not answer as the network does."""


def export(network: nn.Module, samples: list[Pixels], path: Path, half: bool = True) -> float:
    """Write `network`, which maps uint8 NHWC images to named outputs, for any batch size.

    Returns the largest difference between the two on `samples`. `half` stores weights as fp16.
    """
    network = copy.deepcopy(network).cpu().eval()
    images = torch.tensor(np.stack(samples))
    with torch.no_grad():
        expected = network(images)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            (images[[0, 0]],),
            input_names=["image"],
            output_names=list(expected),
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            verbose=False,
        )
    assert program
    model = program.model_proto
    _drop_source_locations(model)
    _pool_by_convolution(model)
    _gelu_by_tanh(model)
    if half:
        _store_as_fp16(model)
    onnx.save(model, path)

    session = Session(path, threads=1)
    gaps = [
        np.abs(answer - expected[name][index].numpy()).max()
        for index, sample in enumerate(samples)
        for name, answer in session.run(sample).items()
    ]
    worst = float(np.max(gaps))
    # Written so that a NaN fails.
    if not worst <= TOLERANCE:
        path.unlink()
        raise ParityError(f"{path.name} differs from the trained network by up to {worst:.3f}.")
    return worst


def _drop_source_locations(model: onnx.ModelProto) -> None:
    """The exporter notes a stack trace, with this machine's paths, on every node."""
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.initializer, *graph.input, *graph.output]
    for part in parts:
        part.ClearField("metadata_props")
    graph.ClearField("value_info")


def _pool_by_convolution(model: onnx.ModelProto) -> None:
    """ONNX Runtime pools a few channels one number at a time, and convolves them far quicker."""
    inferred = onnx.shape_inference.infer_shapes(model).graph.value_info
    shapes = {value.name: value.type.tensor_type.shape.dim for value in inferred}
    for node in model.graph.node:
        if node.op_type != "AveragePool" or not (shape := shapes.get(node.input[0])):
            continue
        options = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        cell, channels = options["kernel_shape"], shape[1].dim_value
        if channels == 3 and options["strides"] == cell and not any(options["pads"]):
            means = np.eye(channels)[..., None, None] * np.full(cell, 1 / np.prod(cell))
            weights = numpy_helper.from_array(means.astype(np.float32), f"{node.name}.means")
            model.graph.initializer.append(weights)
            inputs = [node.input[0], weights.name]
            node.CopyFrom(helper.make_node("Conv", inputs, node.output, node.name, strides=cell))


def _gelu_by_tanh(model: onnx.ModelProto) -> None:
    """Within 0.0005 of the exact one, in little over half the time."""
    for node in model.graph.node:
        if node.op_type == "Gelu":
            node.ClearField("attribute")
            node.attribute.append(helper.make_attribute("approximate", "tanh"))


def _store_as_fp16(model: onnx.ModelProto) -> None:
    """Halve the file. ONNX Runtime folds the casts when it loads, and computes in fp32."""
    casts = []
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and np.prod(tensor.dims) >= _LARGE:
            name, half = tensor.name, numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(half, f"{name}.fp16"))
            casts.append(helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
    nodes = [*casts, *model.graph.node]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
