"""One case from bytes to decision. `build`, `predict` and `serve` all run this code."""

from triagate.pipeline.gate import Gate

__all__ = ["Gate"]
