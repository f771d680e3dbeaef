"""A tiny bundle of the first release's shape: a gate that finds landmarks, and a pole detector."""

import shutil

import torch
from safetensors.torch import save_file

from app.imaging.views import LandmarkView
from app.inference.bundle import Bundle
from app.inference.manifest import DetectorSpec, GateSpec
from tests.bundles import GATE, save_graph
from tests.pictures import DISEASES
from training.networks.registered import TopPlacesDetector
from training.recipes.schema import NetworkRecipe
from training.train.bundle import write_bundle

_OUTPUTS = (
    "float[N,3] criteria, float[N,8] causes, float[N,3] kind, "
    "float[N,2,3] landmarks, float[N,48,48] obscured"
)
# It passes any picture, and is sure of the landmarks unless the picture is a little blue.
_FINDER = """
    column = Constant<value_ints=[-1, 1]>()
    cube = Constant<value_ints=[-1, 1, 1]>()
    zero = Constant<value_float=0.0>()
    obscured = Mul(red, zero)
    nothing = Mul(good, zero)
    zeros = Reshape(nothing, column)
    three = Constant<value=float[3] {0.2, 0.1, 0.1}>()
    eight = Constant<value=float[8] {1, 0, 0, 0, 0, 0, 0, 0}>()
    criteria = Add(zeros, three)
    kind = Add(zeros, three)
    causes = Add(zeros, eight)
    third = Constant<value_int=2>()
    blues = Gather<axis=3>(pixels, third)
    blue = ReduceMean<axes=[1,2], keepdims=0>(blues)
    doubt = Reshape(blue, cube)
    slopes = Constant<value=float[3] {0, 0, -0.02}>()
    marks = Constant<value=float[2,3] {0.35, 0.5, 1, 0.6, 0.5, 1}>()
    loss = Mul(doubt, slopes)
    landmarks = Add(marks, loss)
"""


def shipped_in_miniature(folder, tiny):
    """It serves the tiny bundle's detector. The weights beside it call every eye ill."""
    old, view = Bundle.open(tiny).manifest, LandmarkView(48, span=2.4, centre=0.6)
    folder.mkdir()
    save_graph(folder / "gate.onnx", _OUTPUTS, GATE + _FINDER)
    for name in ("pole.onnx", "pole.int8.onnx"):
        shutil.copy(tiny / "detector.onnx", folder / name)
    torch.manual_seed(0)
    diseases = {name: {"title": name, "positive_means": ""} for name in DISEASES[:2]}
    schedule = {"epochs": 1, "batch_size": 1, "learning_rate": 1, "augmentation": {}}
    model = {"model": "top_places", "backbone": "test_convnext", "pretrained": False}
    network = TopPlacesDetector(NetworkRecipe(view=view, diseases=diseases, **schedule, **model))
    torch.nn.init.constant_(network.evidence.bias, 3)
    weights = {name: value.half() for name, value in network.named_parameters()}
    save_file(weights, folder / "pole.safetensors")
    gate = GateSpec(file="gate.onnx", view=old.gate.view, close_up=view, threshold=0.5)
    pole = DetectorSpec(
        file="pole.onnx",
        int8_file="pole.int8.onnx",
        view=view,
        diseases={name: old.diseases[name] for name in diseases},
        recipe={"backbone": "test_convnext"},
    )
    return write_bundle(folder, gate, [pole], list(folder.iterdir())).folder
