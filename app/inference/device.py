"""Where the networks run."""

from collections.abc import Collection

from app.inference.bundle import BundleError
from app.settings import Device

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
OPTIONS: dict[str, dict[str, str]] = {
    CPU: {},
    CUDA: {
        # The default times every algorithm for each convolution, and may choose anew at each start.
        "cudnn_conv_algo_search": "HEURISTIC",
        # The default doubles an arena as it grows, and each copy of a graph has its own.
        "arena_extend_strategy": "kSameAsRequested",
    },
}


class DeviceError(BundleError):
    """The bundle cannot be served on the device that was asked for."""


def choose_provider(device: Device, available: Collection[str]) -> str:
    """Installing `onnxruntime-gpu` is asking for a GPU, unless the device says otherwise."""
    if device == "cuda" and CUDA not in available:
        raise DeviceError(
            "RETINA_DEVICE is cuda, but this ONNX Runtime has no CUDA support. "
            "Uninstall onnxruntime, and install onnxruntime-gpu."
        )
    return CUDA if device != "cpu" and CUDA in available else CPU


def require_provider(wanted: str, given: Collection[str]) -> None:
    """ONNX Runtime takes the CPU instead, with only a warning, when it cannot load CUDA."""
    if wanted not in given:
        raise unusable(wanted, "its libraries could not be loaded (ONNX Runtime's log names them)")


def unusable(provider: str, reason: object) -> DeviceError:
    return DeviceError(
        f"{provider} cannot be used: {reason}. Check the driver, CUDA and cuDNN, "
        "or set RETINA_DEVICE=cpu."
    )
