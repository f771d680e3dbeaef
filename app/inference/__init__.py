"""The model bundle and its ONNX Runtime sessions."""

import os

# ONNX Runtime reads this once, on import, and otherwise calls home.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
