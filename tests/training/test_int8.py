import numpy as np
import onnx
import torch
from PIL import Image

from app.imaging.views import WholeView, see
from app.inference.bundle import Bundle
from app.inference.runtime import Session
from app.sample import SAMPLE_IMAGE
from training.networks.registered import DiscDetector
from training.networks.trunks import with_matrices
from training.recipes.loading import load_recipe
from training.train.int8 import quantise_convolutions
from training.train.onnx_file import export


def test_matrices_answer_as_the_convolutions_did():
    torch.manual_seed(0)
    network = DiscDetector(
        load_recipe("shipped", ["disc.pretrained=false"]).networks["disc"]
    ).eval()
    for name, weights in network.named_parameters():
        if name.endswith("gamma"):
            # As initialised, a block adds next to nothing.
            weights.data.uniform_(0.5, 1)
    image = torch.randint(30, 220, (1, 64, 64, 3), dtype=torch.uint8)
    torch.testing.assert_close(with_matrices(network)(image), network(image))


def test_the_shipped_int8_graph_answers_as_the_float_one():
    bundle = Bundle.open()
    spec = bundle.manifest.detectors[0]
    pixels = see(WholeView(spec.view.width, spec.view.height, "pad"), Image.open(SAMPLE_IMAGE))
    exact, quick = (Session(bundle.folder / name, 1).run(pixels) for name in spec.graphs)
    for name in exact:
        assert np.abs(exact[name] - quick[name]).mean() < 0.02, name


def test_no_int8_weight_can_saturate_a_cpu_without_vnni():
    """Such a CPU adds two products of an activation and a weight in 16 bits."""
    bundle = Bundle.open()
    largest = [
        np.abs(onnx.numpy_helper.to_array(tensor).astype(int)).max()
        for spec in bundle.manifest.networks
        if spec.int8_file
        for tensor in onnx.load(bundle.folder / spec.int8_file).graph.initializer
        if tensor.data_type == onnx.TensorProto.INT8
    ]
    assert 0 < 2 * 255 * max(largest) < 2**15


def test_a_network_with_grouped_convolutions_keeps_its_answers_in_int8(tmp_path):
    class Grouped(torch.nn.Sequential):
        def forward(self, image):
            return {"answer": super().forward(image.permute(0, 3, 1, 2) / 255).mean((2, 3))}

    torch.manual_seed(0)
    layers = [
        torch.nn.Conv2d(n, 8, 3, groups=g) for n, g in [(3, 1), (8, 1), (8, 8), (8, 2), (8, 1)]
    ]
    network = Grouped(*(each for layer in layers for each in (layer, torch.nn.ReLU())))
    samples = list(np.random.default_rng(0).integers(256, size=(4, 16, 16, 3), dtype=np.uint8))
    export(network, samples, tmp_path / "exact.onnx")
    quantise_convolutions(tmp_path / "exact.onnx", samples, tmp_path / "quick.onnx")
    exact, quick = (Session(tmp_path / f"{n}.onnx", 1).run(samples[0]) for n in ("exact", "quick"))
    assert 0 < np.abs(exact["answer"] - quick["answer"]).max() < 0.005
