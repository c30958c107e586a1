"""Outcomes as Markdown."""

import math

_NOTABLE_REST = 1  # seconds


def details(name, outcome):
    """One contest's servers and checks."""
    lines = [f"\n## {name}\n"]
    if outcome.servers:
        header = ["Server", "req/s", "Range", "CPU ms a case", "Sent to review", "Notes"]
        rows = [_server(*each) for each in outcome.servers.items()]
        lines += [_table(header, rows), ""]
    lines += [f"- {'Holds' if c.holds else 'FAILS'}: {c.text}." for c in outcome.checks]
    return "\n".join(lines)


def summary(outcomes):
    header = ["Workload", "Triagate", "Peer", "Ratio", "Must reach", "Aim", "Quality"]
    rows = []
    for name, outcome in outcomes.items():
        quality = _quality(outcome)
        for place, ratio in enumerate(outcome.ratios):
            values = [f"{_number(value)} {ratio.unit}" for value in (ratio.ours, ratio.theirs)]
            targets = [_target(ratio, ratio.must, "MISSED"), _target(ratio, ratio.aim, "not met")]
            checked = "" if place else quality
            rows.append([ratio.label, *values, f"{ratio.value:.2f}x", *targets, checked])
        if not outcome.ratios:
            rows.append([name, "", "", "", "NOT MEASURED", "", ""])
    return "\n\n".join(["\n## Ratios", _table(header, rows), *_levers(outcomes), *_notes(outcomes)])


def _server(name, figures):
    notes = [*_unusual(figures)]
    if tuning := figures.get("tuning"):
        apart = tuning["batch"] > 1 and tuning["one_image"]
        notes.append(f"batches of {tuning['batch']}" + ", run one by one" * apart)
    span = f"{_number(min(figures['rates']))} to {_number(max(figures['rates']))}"
    rate, cost = _number(figures["rate"]), _number(figures["processor_ms"])
    return [name, rate, span, cost, f"{figures['reviewed']:.1%}", "; ".join(notes)]


def _unusual(figures):
    """What made a server's work differ from an ordinary day's."""
    if monitor := figures.get("monitor"):
        if monitor["paused"]:
            yield f"the monitor paused the model ({monitor['paused']['cause']})"
        if monitor["drift_alarms"] or monitor["audit_rate"] != monitor["usual_audit_rate"]:
            yield (
                f"the benchmark's images set off the drift alarm, and the audit rate ended at "
                f"{monitor['audit_rate']:.0%} (usually {monitor['usual_audit_rate']:.0%})"
            )
    if figures["rest_seconds"] > _NOTABLE_REST:
        yield f"still busy up to {figures['rest_seconds']:.1f} s after a round"


def _notes(outcomes):
    for name, outcome in outcomes.items():
        for note in _unusual(outcome.servers["Triagate"]) if outcome.servers else ():
            yield f"{name}: {note}."


def _quality(outcome):
    if not outcome.checks or not outcome.quality:
        return ""
    tuned, exact = outcome.quality["tuned"], outcome.quality["exact"]
    changes = [f"{key} {tuned[key] - exact[key]:+.2f}" for key in ("accuracy", "acceptance")]
    holds = all(check.holds for check in outcome.checks)
    return f"{'holds' if holds else 'FAILS'}: {', '.join(changes)}"


def _levers(outcomes):
    """The gains multiply, so each one's share is that of its logarithm."""
    rows = []
    for name, outcome in outcomes.items():
        if outcome.levers:
            (_, exact), *gains = outcome.levers.items()
            total = sum(math.log(max(gain, 1)) for _, gain in gains) or 1
            shares = [
                f"{lever} {gain:.2f}x ({math.log(max(gain, 1)) / total:.0%})"
                for lever, gain in gains
            ]
            passes = (outcome.quality[key]["passes"] for key in ("tuned", "exact"))
            rows.append(
                [name, f"{exact:.2f}x", ", ".join(shares), "{:.1f} of {:.0f}".format(*passes)]
            )
    if rows:
        header = ["Workload", "--exact against the peer", "Then (share of the gain)", "Mean passes"]
        yield _table(header, rows)


def _target(ratio, target, missed):
    if target is None:
        return ""
    return f"{'at most ' * ratio.at_most}{target:g}x: {'met' if ratio.reaches(target) else missed}"


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _table(header, rows):
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(
        f"| {' | '.join(map(str.ljust, line, widths, strict=True))} |" for line in lines
    )
