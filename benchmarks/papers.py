"""The papers' two networks and their plain preprocessing, to be timed.

Neither paper released weights, so the heads are untrained: the answers mean nothing, and the gate
is set to pass every image, as a trained one would pass these.
"""

from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from pydicom.pixels import pixel_array

from app.imaging.decode import is_dicom
from app.imaging.views import Pixels, WholeView
from app.inference.bundle import Bundle
from app.inference.manifest import MANIFEST, DetectorSpec, GateSpec
from app.screening.findings import OTHER_ABNORMALITY, DecisionRule, Disease
from training.train.bundle import write_bundle

GATE_VIEW, DETECTOR_VIEW = WholeView(512, 512, "stretch"), WholeView(640, 512, "height")
BACKBONES = {"gate": "inception_resnet_v2.tf_in1k", "detector": "convnext_tiny.fb_in22k"}


def _diseases() -> dict[str, Disease]:
    """The paper's three."""
    return {n: d for n, d in Bundle.open().manifest.diseases.items() if n != OTHER_ABNORMALITY}


def plain_views(content: bytes) -> tuple[Pixels, Pixels]:
    if is_dicom(content):
        # GDCM is the quicker of pydicom's two decoders for lossless JPEG. The other is pylibjpeg.
        image = Image.fromarray(pixel_array(BytesIO(content), decoding_plugin="gdcm"))
    else:
        image = Image.open(BytesIO(content)).convert("RGB")
    gate = image.resize((512, 512), Image.Resampling.BILINEAR)
    detector = ImageOps.contain(image, (10**4, 512), Image.Resampling.BILINEAR)
    left = (detector.width - 640) // 2
    return np.array(gate), np.array(detector.crop((left, 0, left + 640, 512)))


def torch_network(name: str) -> Any:
    import timm
    import torch

    diseases = list(_diseases())

    class Network(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            classes = 1 if name == "gate" else 2 * len(diseases)
            self.body = timm.create_model(BACKBONES[name], pretrained=True, num_classes=classes)

        def forward(self, image: torch.Tensor) -> dict[str, torch.Tensor]:
            logits = self.body(image.permute(0, 3, 1, 2).float() / 255).float()
            if name == "gate":
                return {"poor": logits[:, 0].sigmoid()}
            return dict(
                zip(diseases, (pair.softmax(1) for pair in logits.split(2, 1)), strict=True)
            )

    torch.manual_seed(0)
    return Network().eval()


def papers_bundle(folder: Path, photographs: list[Path]) -> Path:
    """Both networks as a bundle, exported on first use."""
    if (folder / MANIFEST).exists():
        return folder
    from training.train.int8 import quantise_convolutions, quantise_matrices
    from training.train.onnx_file import export

    folder.mkdir(parents=True, exist_ok=True)
    views = [plain_views(photograph.read_bytes()) for photograph in photographs[:2]]
    for name, sample in zip(BACKBONES, views[0], strict=True):
        export(torch_network(name), [sample], folder / f"{name}.onnx")
    quantise_convolutions(folder / "gate.onnx", [v for v, _ in views], folder / "gate.int8.onnx")
    quantise_matrices(folder / "detector.onnx", folder / "detector.int8.onnx")
    gate = GateSpec(file="gate.onnx", int8_file="gate.int8.onnx", view=GATE_VIEW, threshold=1.1)
    detector = DetectorSpec(
        file="detector.onnx",
        int8_file="detector.int8.onnx",
        view=DETECTOR_VIEW,
        diseases={name: replace(own, rule=DecisionRule(0.5)) for name, own in _diseases().items()},
    )
    write_bundle(folder, gate, [detector], list(folder.glob("*.onnx")))
    return folder
