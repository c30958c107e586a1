"""Whether the promise still holds, and what the service tells Prometheus."""

from triagate.monitor.metrics import Metrics

__all__ = ["Metrics"]
