"""Reports as Prometheus series. They are the same on every replica: aggregate them with max."""

import math
from collections.abc import Iterator, Sequence

from prometheus_client.core import GaugeMetricFamily

from triagate.monitor.report import Report

_HELP = {
    "paused": "1 while every case goes to review",
    "audit_rate": "The chance that an accepted case is audited now",
    "blind": "0 if readers correct the model's masks, which flatters its figures",
    "max_error": "The certified bound on error among accepted cases",
    "coverage_floor": "Coverage that 99% of healthy deployments exceed",
    "coverage": "How often the set or interval holds the truth",
    "accepted_error": "Error among accepted cases, from random audits",
    "miss_rate": "The share of a true class that is accepted and wrong",
    "labels": "Cases sent to a reader, by what came of it",
    "pause_evidence": "Evidence that the error bound is broken. It pauses at 1",
    "reviewer_agreement": "How often two readers of one case agree",
    "drift_alarm": "1 while cases differ from those before",
    "drift_sign_alarm": "The same for each sign",
    "drift_shift": "The largest gap between recent and calibration cumulative shares",
    "drift_share": "The share of cases in each bin, recently and at calibration",
    "review_overdue": "Cases that are past their due time",
    "review_queue_age_seconds": "How long the case that is due first has waited",
}

Sample = tuple[str, dict[str, str], float | None]


class Series:
    """A collector."""

    def __init__(self, reports: Sequence[Report]) -> None:
        self._reports = reports

    def collect(self) -> Iterator[GaugeMetricFamily]:
        families: dict[str, GaugeMetricFamily] = {}
        for report in self._reports:
            for name, labels, value in _samples(report):
                if name not in families:
                    subject = name.removeprefix("group_").removesuffix("_bound")
                    families[name] = GaugeMetricFamily(f"triagate_{name}", _HELP[subject])
                about = {"model": report.name, **labels}
                number = math.nan if value is None else float(value)
                families[name].add_sample(f"triagate_{name}", about, number)
        yield from families.values()


def _samples(report: Report) -> Iterator[Sample]:
    yield "paused", {}, bool(report.paused)
    for name in (
        "audit_rate",
        "blind",
        "max_error",
        "coverage_floor",
        "pause_evidence",
        "drift_alarm",
    ):
        yield name, {}, getattr(report, name)
    yield "reviewer_agreement", {}, report.agreement
    yield "review_overdue", {}, report.queue.overdue
    yield "review_queue_age_seconds", {}, report.queue.age_seconds
    for state, count in report.labels.items():
        yield "labels", {"state": state}, count
    for group in report.groups:
        whole = group.kind == "all"
        prefix, labels = ("", {}) if whole else ("group_", {"by": group.kind, "group": group.name})
        for name in ("coverage", "accepted_error", "miss_rate"):
            if estimate := getattr(group, name):
                yield prefix + name, labels, estimate.value
                for side in ("low", "high", "best", "worst") if whole else ("low", "high"):
                    yield f"{prefix}{name}_bound", labels | {"side": side}, getattr(estimate, side)
    for sign, histogram in report.drift.items():
        yield "drift_sign_alarm", {"sign": sign}, histogram.alarm
        yield "drift_shift", {"sign": sign}, histogram.shift
        for source in ("reference", "recent"):
            for number, share in enumerate(getattr(histogram, source), start=1):
                yield "drift_share", {"sign": sign, "source": source, "bin": f"{number:02}"}, share
