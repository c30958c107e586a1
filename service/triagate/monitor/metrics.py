"""The series behind /metrics. Labels come from routes and bundles, never from a request."""

from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from triagate.cases import Result

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)
_UNCERTAINTY = (0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 5, 10, 100)
_KINDS = ("total", "aleatoric", "epistemic")


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"triagate_{name}", text, labels, registry=registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"triagate_{name}", text, labels, registry=registry)

        def histogram(name: str, text: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
            return Histogram(f"triagate_{name}", text, labels, registry=registry, buckets=buckets)

        # labels() checks its arguments and takes a lock on every call, so its results are cached.
        self._requests = cache(counter("requests", "HTTP requests", "route", "status").labels)
        self._latency = cache(
            histogram("request_duration_seconds", "Time to reply", _SECONDS, "route").labels
        )
        self._decisions = cache(counter("predictions", "Stored cases", "model", "decision").labels)
        self._reasons = cache(counter("review_reasons", "Why deferred", "model", "reason").labels)
        self._passes = cache(counter("passes", "Passes run for stored cases", "model").labels)
        self._uncertainty = cache(
            histogram("uncertainty", "Uncertainty by kind", _UNCERTAINTY, "model", "kind").labels
        )
        self._model = gauge("model_info", "A served model", "model", "version", "device", "ladder")
        self._certified = gauge("certified", "1 if accepted answers have an error bound", "model")
        self.queue_depth = gauge("review_queue_depth", "Cases in the store that await a verdict")
        self.backlog = gauge("inference_backlog", "Cases here that await a worker, on average")
        self.wait = gauge("inference_wait_seconds", "How long a new routine case would wait")
        self.pending = gauge("pending_cases", "Asynchronous cases that are not decided yet")
        self.owed = gauge("pending_deliveries", "Results not yet taken", "destination")
        self.instances = counter("dicom_instances", "Received DICOM instances", "outcome")
        self.lag = gauge("monitor_lag_seconds", "Age of the oldest event not yet monitored")
        self.unserved = gauge("models_not_loaded", "Promoted models that do not load here")
        self.workers = gauge("workers_ready", "Worker processes that are up")

    def forget_models(self) -> None:
        self._model.clear()
        self._certified.clear()

    def serving(self, name: str, version: str, device: str, ladder: str, certified: bool) -> None:
        self._model.labels(name, version, device, ladder).set(1)
        self._certified.labels(name).set(certified)
        for decision in ("accept", "review"):
            self._decisions(name, decision)

    def request(self, route: str, status: int, seconds: float) -> None:
        self._requests(route, status).inc()
        self._latency(route).observe(seconds)

    def case(self, result: Result) -> None:
        model = result.model.name
        self._decisions(model, result.decision).inc()
        self._passes(model).inc(result.passes)
        for reason in result.reasons:
            self._reasons(model, reason).inc()
        for kind in _KINDS:
            if (value := getattr(result.uncertainty, kind)) is not None:
                self._uncertainty(model, kind).observe(value)
