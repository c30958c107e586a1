"""What a contest finds."""

from dataclasses import dataclass, field


@dataclass
class Ratio:
    label: str
    ours: float
    theirs: float
    unit: str
    must: float | None = None
    aim: float | None = None
    at_most: bool = False  # less is better
    value: float = field(init=False)

    def __post_init__(self):
        self.value = self.ours / self.theirs

    def reaches(self, target):
        return target is None or (self.value <= target if self.at_most else self.value >= target)


@dataclass
class Check:
    text: str
    holds: bool


@dataclass
class Outcome:
    ratios: list[Ratio]
    checks: list[Check]
    servers: dict[str, dict] = field(default_factory=dict)  # each one's own figures
    levers: dict[str, float] = field(default_factory=dict)  # their product is the first ratio
    quality: dict = field(default_factory=dict)

    @property
    def passes(self):
        reached = all(ratio.reaches(ratio.must) for ratio in self.ratios)
        return reached and all(check.holds for check in self.checks)
