"""What the service tells Prometheus."""

from triagate.monitor.metrics import Metrics

__all__ = ["Metrics"]
