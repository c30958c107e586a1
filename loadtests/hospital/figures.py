"""What a check found, and the table of it."""

from typing import NamedTuple

from rich.console import Console
from rich.table import Table
from rich.text import Text


class Figure(NamedTuple):
    what: str
    value: str
    target: str = ""
    met: bool | None = None  # None where it is only reported

    def unjudged(self):
        return self._replace(target="", met=None)


def none(what, count):
    return Figure(what, f"{count:,}", "0", count == 0)


def at_least(what, value, least, form=","):
    return Figure(what, f"{value:{form}}", f">= {least:{form}}", value >= least)


def at_most(what, value, most, form=","):
    return Figure(what, f"{value:{form}}", f"<= {most:{form}}", value <= most)


def holds(what, truth):
    return Figure(what, "yes" if truth else "no", "yes", bool(truth))


def report(sections):
    """Print each title's figures. Returns the exit status."""
    table = Table("Check", "Found", "Target", "")
    for title, figures in sections.items():
        table.add_row(Text(title, "bold"))
        for what, value, target, met in figures:
            verdict = {None: "", True: "met", False: "MISSED"}[met]
            table.add_row(*map(Text, (f"  {what}", value, target, verdict)))
        table.add_section()
    Console(width=130).print(table)
    return int(any(each.met is False for figures in sections.values() for each in figures))
