"""The report: one HTML file that loads nothing and runs nothing."""

import datetime
import math
import tempfile
from dataclasses import dataclass
from pathlib import Path

import jinja2

from triagate.build.wording import percent
from triagate.errors import SetupError
from triagate.evaluate import wording
from triagate.evaluate.charts import draw_charts
from triagate.evaluate.cohort import Cohort
from triagate.evaluate.conclusion import MARGINAL, Conclusion
from triagate.evaluate.findings import Census, Findings
from triagate.evaluate.galleries import Card, make_galleries
from triagate.evaluate.judges import Judge
from triagate.evaluate.observed import Observed
from triagate.pipeline import Gate


@dataclass(frozen=True)
class Chapter:
    """All that the report says of one bundle."""

    found: Findings
    conclusion: Conclusion
    judge: Judge
    charts: dict[str, str]
    galleries: dict[str, list[Card]]


def chapter(
    found: Findings,
    conclusion: Conclusion,
    gate: Gate,
    judge: Judge,
    cohort: Cohort,
    seen: Observed,
    galleries: bool,
) -> Chapter:
    shown = make_galleries(gate, judge, cohort, seen) if galleries else {}
    return Chapter(found, conclusion, judge, draw_charts(found, judge, seen), shown)


def write_report(path: Path, source: str, census: Census, chapters: list[Chapter]) -> None:
    """Only its owner can read the file, which appears whole or not at all."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("triagate.evaluate"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"wording": wording, "percent": percent, "isnan": math.isnan}
    found = [each.found for each in chapters]
    page = environment.get_template("report.html").render(
        chapters=list(zip(wording.titles(found), chapters, strict=True)),
        criteria=wording.criteria(found, whole=True),
        census=wording.describe_census(source, census),
        marginal=MARGINAL,
        today=datetime.date.today().isoformat(),
    )
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.touch(0o600)
            draft.write_text(page, encoding="utf-8", errors="replace")
            draft.replace(path)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from None
