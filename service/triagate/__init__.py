"""Triagate: a certified accept-or-review gate in front of a medical model."""

import os

# ONNX Runtime reports usage unless this is set before its first import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
