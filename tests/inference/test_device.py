import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import numpy as np
import onnxruntime
import pytest

from app.imaging.decode import decode
from app.inference.bundle import Bundle
from app.inference.device import CPU, CUDA, DeviceError, choose_provider
from app.inference.networks import Networks, graph_for
from app.inference.runtime import Session
from tests.bundles import INT8_BIAS, tiny_bundle, with_int8
from tests.clinic import COMMAND, environment, free_port
from tests.pictures import photograph

HAS_CUDA = CUDA in onnxruntime.get_available_providers()
without_cuda = pytest.mark.skipif(HAS_CUDA, reason="onnxruntime-gpu is installed")


@pytest.fixture
def both(tmp_path):
    return Bundle.open(with_int8(tiny_bundle(tmp_path / "models")))


def glaucoma(networks, probability):
    picture = decode(photograph(glaucoma=probability))
    return networks.detect(picture, networks.gate(picture)).scores["glaucoma"][1]


@pytest.mark.parametrize(
    ("device", "available", "chosen"),
    [
        ("auto", [CPU], CPU),
        ("auto", ["TensorrtExecutionProvider", CUDA, CPU], CUDA),
        ("cpu", [CUDA, CPU], CPU),
        ("cuda", [CUDA, CPU], CUDA),
    ],
)
def test_the_provider_follows_the_setting_and_the_installation(device, available, chosen):
    assert choose_provider(device, available) == chosen


@without_cuda
def test_asking_for_a_gpu_stops_the_start_with_the_reason(make_settings):
    command, env = [COMMAND, "serve", "--port", str(free_port())], make_settings(device="cuda")
    run = subprocess.run(command, env=environment(env), capture_output=True, text=True, timeout=120)
    assert run.returncode == 1 and "install onnxruntime-gpu" in run.stderr
    assert "Traceback" not in run.stderr


@without_cuda
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_the_runtimes_own_fall_back_to_the_cpu_is_an_error(bundle):
    with pytest.raises(DeviceError, match=r"CUDAExecutionProvider cannot be used.*DEVICE=cpu"):
        Session(bundle / "gate.onnx", 1, CUDA)


def test_only_a_cpu_gets_the_int8_graph(both):
    gate, detector = both.manifest.networks
    assert [graph_for(spec, CUDA) for spec in (gate, detector)] == ["gate.onnx", "detector.onnx"]
    assert graph_for(gate, CPU) == "gate.onnx"
    assert glaucoma(Networks(both, 1, "cpu"), 0.5) == pytest.approx(0.5 + INT8_BIAS, abs=0.02)


def test_an_image_gets_every_thread_unless_the_service_is_crowded(bundle, monkeypatch):
    threads, run = [], onnxruntime.InferenceSession.run

    def noting_threads(session, *arguments):
        threads.append(session.get_session_options().intra_op_num_threads)
        return run(session, *arguments)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", noting_threads)
    session = Session(bundle / "gate.onnx", 4, crowded=iter([False, True]).__next__)
    pixels = np.random.default_rng(0).integers(0, 256, (48, 48, 3), np.uint8)
    assert session.run(pixels) == session.run(pixels) and threads == [4, 1]


@pytest.mark.parametrize(("threads", "batch_size"), [(1, 8), (2, 1)])
def test_after_warming_no_request_brings_a_graph_a_new_shape(
    bundle, monkeypatch, threads, batch_size
):
    seen, run = [], onnxruntime.InferenceSession.run

    def noting_shapes(session, names, inputs):
        seen.append((session, inputs["image"].shape))
        return run(session, names, inputs)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", noting_shapes)
    crowded, pixels = cycle([False, True]).__next__, np.zeros((48, 48, 3), np.uint8)
    session = Session(bundle / "gate.onnx", threads, batch_size=batch_size, crowded=crowded)
    session.warm_up(pixels)
    warmed = set(seen)
    assert len(warmed) == len(dict(warmed)) > 1
    for size in [*range(1, batch_size + 1)] * 2:
        assert len(session._run_batch([pixels] * size)) == size
    assert set(seen) == warmed


def test_cuda_is_told_how_to_choose_its_convolutions(bundle, monkeypatch):
    asked = []

    def noting_providers(path, options, providers, **_):
        asked.extend(providers)
        raise RuntimeError("no GPU")

    monkeypatch.setattr(onnxruntime, "InferenceSession", noting_providers)
    with pytest.raises(DeviceError):
        Session(bundle / "gate.onnx", 1, CUDA)
    [(provider, options)] = asked
    assert (provider, options["cudnn_conv_algo_search"]) == (CUDA, "HEURISTIC")


@pytest.mark.skipif(not HAS_CUDA, reason="needs a GPU and onnxruntime-gpu")
def test_a_gpu_runs_the_float_graph_in_batches(both):
    networks, wanted = Networks(both, 1, "cuda"), [n / 20 for n in range(20)]
    assert networks.provider == CUDA and networks.batch_size > 1
    with ThreadPoolExecutor(20) as requests:
        found = list(requests.map(lambda probability: glaucoma(networks, probability), wanted))
    assert found == pytest.approx(wanted, abs=0.02)
