"""Where the networks run."""

from collections.abc import Collection

from app.inference.bundle import BundleError
from app.settings import Device

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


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
