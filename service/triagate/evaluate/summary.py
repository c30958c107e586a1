"""The findings for a terminal."""

import textwrap

from triagate.evaluate.conclusion import MARGINAL, Conclusion
from triagate.evaluate.findings import Census, Findings
from triagate.evaluate.wording import criteria, describe_census, titles

_WIDTH = 100


def summarise(source: str, census: Census, found: list[tuple[Findings, Conclusion]]) -> str:
    findings = [each for each, _ in found]
    names, lines = titles(findings), [textwrap.fill(describe_census(source, census), _WIDTH)]
    for name, (_, conclusion) in zip(names, found, strict=True):
        lines += ["", f"{name}: {conclusion.verdict.upper()}. {conclusion.headline}"]
        for text in (*conclusion.statements, *(f"Note: {each}" for each in conclusion.warnings)):
            lines.append(textwrap.fill(text, _WIDTH, initial_indent="  ", subsequent_indent="    "))

    rows = [["", *names]]
    for section, named in criteria(findings, whole=len(found) > 1).items():
        rows.append([section] + [""] * len(names))
        for name, cells in named.items():
            rows.append([f"  {name}", *(f"{v} ({reach})" if reach else v for v, reach in cells)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines += [
        "",
        *("   ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows),
        "",
    ]
    return "\n".join([*lines, textwrap.fill(f"Brackets hold 95% intervals. {MARGINAL}", _WIDTH)])
