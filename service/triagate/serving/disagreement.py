"""How a candidate's results differ from the served ones. It holds counts and case ids alone."""

from typing import Self

from msgspec import Struct, json

from triagate.cases.sampling import named
from triagate.serving.messages import Done
from triagate.store import Change, Store, Write
from triagate.tasks import Task

FORMAT = 1
_EXAMPLES = 100
_MOST_CHANGES = 500


class Disagreement(Struct):
    format: int = FORMAT
    # By the served decision, the candidate's, and "same" or "different" for their answers.
    cases: dict[str, int] = {}
    changes: dict[str, int] = {}  # by the classes of the two answers, where they differ
    examples: list[str] = []  # the latest cases with different answers
    skipped: int = 0
    failed: int = 0

    def take(self, case_id: str, served: Done, candidate: Done, differs: bool) -> None:
        one, other = served.result, candidate.result
        kind = f"{one.decision} {other.decision} {'different' if differs else 'same'}"
        self.cases[kind] = self.cases.get(kind, 0) + 1
        if differs:
            self.examples = [*self.examples, case_id][-_EXAMPLES:]
            if any(classes := (named(one.prediction), named(other.prediction))):
                self._count_change(json.encode(classes).decode(), 1)

    def absorb(self, other: Self) -> None:
        for kind, count in other.cases.items():
            self.cases[kind] = self.cases.get(kind, 0) + count
        for change, count in other.changes.items():
            self._count_change(change, count)
        self.examples = [*self.examples, *other.examples][-_EXAMPLES:]
        self.skipped, self.failed = self.skipped + other.skipped, self.failed + other.failed

    def view(self) -> dict[str, object]:
        def count(served: str, candidate: str, answers: str) -> int:
            return self.cases.get(f"{served} {candidate} {answers}", 0)

        decisions = [
            {"served": served, "candidate": candidate}
            | {f"{kind}_answer": count(served, candidate, kind) for kind in ("same", "different")}
            for served in ("accept", "review")
            for candidate in ("accept", "review")
        ]
        changes = [
            dict(zip(("served", "candidate", "cases"), (*json.decode(pair), cases), strict=True))
            for pair, cases in sorted(self.changes.items(), key=lambda item: -item[1])
        ]
        different = sum(n for kind, n in self.cases.items() if kind.endswith("different"))
        return {
            "compared": sum(self.cases.values()),
            "different_answers": different,
            "skipped": self.skipped,
            "failed": self.failed,
            "decisions": decisions,
            "changes": changes,
            "examples": self.examples,
        }

    def _count_change(self, change: str, count: int) -> None:
        if change in self.changes or len(self.changes) < _MOST_CHANGES:
            self.changes[change] = self.changes.get(change, 0) + count


def differ(task: Task, served: Done, candidate: Done) -> bool:
    """By as much as the served model's certificate calls an error."""
    one, other = served.result, candidate.result
    if one.prediction is None or other.prediction is None:
        return one.prediction != other.prediction
    masks = {}
    if task.spatial:
        masks["mask"] = served.files[one.files["mask"]]
        masks["verdict"] = candidate.files[other.files["mask"]]
    return task.contradicts(one.prediction, other.prediction, masks)


async def load(store: Store, served: str, candidate: str) -> tuple[int, Disagreement]:
    if record := await store.get(f"shadow:{served}:{candidate}"):
        return record.version, json.decode(record.value, type=Disagreement)
    return 0, Disagreement()


async def add(store: Store, served: str, candidate: str, news: Disagreement) -> None:
    while True:
        version, total = await load(store, served, candidate)
        total.absorb(news)
        write = Write(f"shadow:{served}:{candidate}", version, json.encode(total).decode())
        if await store.commit(Change([write])):
            return
