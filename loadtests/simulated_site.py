"""Resampled cases and simulated readers, through the real case steps and monitor summary."""

import numpy as np
from msgspec.structs import replace

from triagate import cases, inputs
from triagate.cases import Case, Lease, reading
from triagate.cases.records import Opinion, Read
from triagate.monitor import events
from triagate.monitor.estimates import estimate
from triagate.monitor.summary import Summary
from triagate.pipeline import Gate


class Population:
    """Labelled images, each decided once. Resampling them gives traffic whose truth is known."""

    def __init__(self, bundle, images, labels=None):
        gate, spec = Gate(bundle, "cpu"), bundle.manifest.spec
        prepared = [inputs.prepare(inputs.Decoded(image), spec.input) for image in images]
        batches = (prepared[start : start + 64] for start in range(0, len(images), 64))
        self.results = [each.result for batch in batches for each in gate.decide(batch)]
        labels = np.zeros(len(images), int) if labels is None else np.ravel(labels)
        self.labels = [spec.classes[label] for label in labels]
        pairs = list(zip(self.results, self.labels, strict=True))
        accepted = [pair for pair in pairs if pair[0].decision == "accept"]
        self.coverage = np.mean([label in each.prediction["set"] for each, label in pairs])
        self.error = np.mean([label != each.prediction["label"] for each, label in accepted] or [0])
        self.unaudited = [
            logged(cases.opened(new_case(each, 0, False, 0))) for each in self.results
        ]


def logged(event):
    return events.decode(cases.encode(event))


def new_case(result, number, audit, rate):
    return Case(
        id=str(number),
        caller="sender",
        created_at=float(number),
        digest="",
        result=result,
        audit=audit,
        audit_rate=rate,
    )


class Site:
    def __init__(self, bundle, seed, reader_error=0.0, false_alarm_cases=100_000):
        self.summary, self.random = Summary.of(bundle), np.random.default_rng(seed)
        self.classes, self.policy = bundle.manifest.spec.classes, bundle.manifest.spec.policy
        self.reader_error, self.false_alarm_cases = reader_error, false_alarm_cases
        self.sent = self.audits = 0
        self.queue = []  # cases with their true labels

    def send(self, population, count, audit_rate):
        self.send_rows(
            population, self.random.integers(len(population.results), size=count), audit_rate
        )

    def send_rows(self, population, rows, audit_rate):
        page, audits = [], self.random.random(len(rows)) < audit_rate
        for row, audit in zip(rows.tolist(), audits.tolist(), strict=True):
            self.sent += 1
            result = population.results[row]
            if audit or result.decision == "review":
                case = new_case(result, self.sent, audit, audit_rate)
                self.audits += result.decision == "accept"
                self.queue.append((case, population.labels[row]))
                page.append(logged(cases.opened(case)))
            else:
                page.append(replace(population.unaudited[row], at=float(self.sent)))
        self.summary.take(page, self.false_alarm_cases)

    def read(self, rounds=3, blind=True):
        """In each round, another person reads every case that waits."""
        page = []
        for _ in range(rounds):
            waiting, self.queue = self.queue, []
            for case, truth in waiting:
                case, happened = self._read(case, truth, blind)
                page += map(logged, happened)
                if not case.settled:
                    self.queue.append((case, truth))
        self.summary.take(page, self.false_alarm_cases)

    def estimates(self):
        return estimate(self.summary.cohorts.total(read_only=True), self.policy.audit_rate)

    def _read(self, case, label, blind):
        if self.random.random() < self.reader_error:
            label = str(self.random.choice([name for name in self.classes if name != label]))
        reader, answer, said = f"reader-{len(case.reads)}", {"label": label}, case.result.prediction
        weighed = reading.Weighed(
            label != said["label"],
            bool(case.reads) and case.reads[0].opinion.answer == answer,
            label in said["set"],
        )
        read = Read(Opinion(reader, float(self.sent), "answered", answer), "token", blind)
        return reading.add_read(
            replace(case, lease=Lease("token", reader, self.sent + 1.0)), read, weighed, True
        )
