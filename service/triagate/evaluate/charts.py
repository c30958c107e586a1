"""The report's charts, as data URIs."""

import base64
import io
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import NullLocator, PercentFormatter

from triagate.arrays import Floats
from triagate.evaluate.findings import Findings, Stress
from triagate.evaluate.judges import Judge
from triagate.evaluate.observed import Observed, measured
from triagate.stats.intervals import Figure

BLUE, ORANGE, GREY, RED = "#1f5fa8", "#d9730d", "#8a939e", "#b3261e"
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8ebef",
    "axes.axisbelow": True,
    "legend.frameon": False,
    "svg.hashsalt": "triagate",
}
_DOTS = 5000
_LEVELS = {
    "noise": "Noise",
    "blur": "Blur, px",
    "contrast": "Contrast left",
    "compression": "JPEG quality",
}


def draw_charts(found: Findings, judge: Judge, seen: Observed) -> dict[str, str]:
    limit = judge.spec.policy.max_error
    charts = {
        "risk": _chart(lambda axes: _risk(axes[0], found, limit)),
        "workload": _chart(lambda axes: _workload(axes[0], found)),
    }
    if found.reliability:
        charts["reliability"] = _chart(lambda axes: _reliability(axes, found, judge), 2, 9)
    if {"aleatoric", "epistemic"} <= set(measured(seen.scores)):
        charts["kinds"] = _chart(lambda axes: _kinds(axes[0], seen), width=7)
    if kinds := list(dict.fromkeys(stress.kind for stress in found.robustness[1:])):
        width = 9 if len(kinds) > 1 else 5
        charts["damage"] = _chart(
            lambda axes: _damage(axes, kinds, found.robustness, limit), len(kinds), width
        )
    return charts


def _chart(draw: Callable[[list[Axes]], None], panels: int = 1, width: float = 5) -> str:
    with mpl.rc_context(_STYLE):
        canvas = Canvas((width, 3.4), dpi=160, layout="constrained")
        draw(list(canvas.subplots(1, panels, squeeze=False)[0]))
        canvas.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"


def _band(axes: Axes, x: Any, figures: Sequence[Figure], colour: str, label: str, dot: str) -> None:
    value, low, high = _columns(figures)
    axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
    axes.plot(x, value, color=colour, label=label, marker=dot, markersize=4, clip_on=bool(not dot))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _columns(figures: Sequence[Figure]) -> Floats:
    return np.array([(each.value, each.low, each.high) for each in figures]).T


def _risk(axes: Axes, found: Findings, limit: float) -> None:
    curve = found.risk_curve
    _band(axes, [p.x for p in curve], [p.y for p in curve], BLUE, "By the gate's score alone", "")
    axes.axhline(limit, color=RED, linestyle="--", linewidth=1, label="Limit (marginal)")
    served = found.gate["acceptance"].value, found.gate["accepted_error"].value
    if served[0]:
        axes.plot(*served, "o", color=ORANGE, label="As served", clip_on=False, zorder=3)
    top = min(1.02, 1.35 * max(limit, curve[-1].y.high, *(point.y.value for point in curve)))
    axes.set(xlabel="Cases accepted", ylabel="Error among accepted", xlim=(0, 1), ylim=(0, top))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.figure.legend(loc="outside upper center", ncols=3, columnspacing=1)


def _workload(axes: Axes, found: Findings) -> None:
    targets = [each.max_error for each in found.planning]
    _band(axes, targets, [each.least_workload for each in found.planning], BLUE, "At best", "o")
    likely = [each.likely_workload for each in found.planning]
    axes.plot(targets, likely, "s--", color=ORANGE, markersize=4, label="With the labels it had")
    axes.set(xscale="log", xlabel="Error target", ylabel="Cases read by a person", ylim=(0, 1.03))
    axes.set_xticks(targets, [f"{100 * target:g}%" for target in targets])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.figure.legend(loc="outside upper center", ncols=2)


def _reliability(panels: list[Axes], found: Findings, judge: Judge) -> None:
    for axes, (binning, points) in zip(panels, found.reliability.items(), strict=True):
        x, (value, low, high) = np.array([p.x for p in points]), _columns([p.y for p in points])
        least = max(0, min(x.min(), low.min()) - 0.02)
        most = min(1, max(x.max(), high.max()) + 0.02)
        axes.plot([least, most], [least, most], color=GREY, linestyle="--", linewidth=1)
        reach = np.abs([value - low, high - value])
        axes.errorbar(x, value, reach, fmt="o", color=BLUE, markersize=4, elinewidth=1)
        title = "Bins of equal width" if binning == "fixed" else "Bins of equal count"
        axes.set(title=title, xlabel=judge.forecast, ylabel=judge.outcome)


def _kinds(axes: Axes, seen: Observed) -> None:
    wrong, x, y = seen.marks.wrong, seen.scores["aleatoric"], seen.scores["epistemic"]
    shown = np.random.default_rng(0).random(len(x)) < _DOTS / len(x)
    for rows, colour, marker, label in (
        (~wrong & seen.accepted & shown, GREY, ".", "Right, accepted"),
        (~wrong & ~seen.accepted & shown, BLUE, ".", "Right, reviewed"),
        (wrong & ~seen.accepted & shown, ORANGE, "+", "Error, reviewed"),
        (wrong & seen.accepted, RED, "x", "Error, accepted"),
    ):
        axes.scatter(
            x[rows],
            y[rows],
            18,
            colour,
            marker=marker,
            label=label,
            linewidths=0.9,
            rasterized=True,
        )
    axes.set(xlabel="Aleatoric: the case is ambiguous", ylabel="Epistemic: the model is unsure")
    axes.figure.legend(loc="outside right center")


def _damage(panels: list[Axes], kinds: list[str], stresses: list[Stress], limit: float) -> None:
    for axes, kind in zip(panels, kinds, strict=True):
        own = [each for each in stresses if each.kind in (stresses[0].kind, kind)]
        steps = range(len(own))
        for key, colour, label in (
            ("acceptance", BLUE, "Accepted"),
            ("error", GREY, "Error without the gate"),
            ("accepted_error", ORANGE, "Error among accepted"),
        ):
            _band(axes, steps, [each.figures[key] for each in own], colour, label, "o")
        axes.axhline(limit, color=RED, linestyle="--", linewidth=1, label="Limit (marginal)")
        form = "{:.0%}" if kind in ("noise", "contrast") else "{:g}"
        axes.set_xticks(steps, ["none", *(form.format(each.level) for each in own[1:])])
        axes.set(xlabel=_LEVELS[kind], ylim=(0, 1))
    handles, labels = panels[0].get_legend_handles_labels()
    columns = 4 if len(panels) > 1 else 2
    panels[0].figure.legend(handles, labels, loc="outside upper center", ncols=columns)
