import numpy as np
import pytest
import torch
from torch import nn

from app.inference.runtime import Session
from training.train.onnx_file import ParityError, export

SAMPLES = list(np.random.default_rng(0).integers(256, size=(3, 8, 8, 3), dtype=np.uint8))


class Linear(nn.Module):
    def __init__(self, untraced=0.0):
        super().__init__()
        torch.manual_seed(0)
        self.layer, self.untraced = nn.Linear(192, 64), untraced

    def forward(self, image):
        answer = self.layer(image.flatten(1) / 255).sigmoid()
        return {"answer": answer if torch.onnx.is_in_onnx_export() else answer + self.untraced}


def test_the_file_answers_as_the_network_at_half_its_size_and_names_no_path(tmp_path):
    network, file = Linear(), tmp_path / "network.onnx"
    assert 0 < export(network, SAMPLES[:2], file) < 1e-3
    expected = network(torch.tensor(SAMPLES[2][None]))["answer"][0].detach()
    np.testing.assert_allclose(Session(file, 1).run(SAMPLES[2])["answer"], expected, atol=1e-3)
    assert file.stat().st_size < 3 * 192 * 64 and b"test_export" not in file.read_bytes()


@pytest.mark.parametrize("untraced", [0.03, float("nan")])
def test_a_file_that_answers_otherwise_is_refused_and_removed(tmp_path, untraced):
    with pytest.raises(ParityError):
        export(Linear(untraced), SAMPLES, tmp_path / "network.onnx")
    assert not list(tmp_path.iterdir())
