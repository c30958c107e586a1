"""What the monitor must know of a labelled case, so that it keeps nothing for each one."""

from msgspec import Struct

from triagate.cases.records import Answer, Case


class Stratum(Struct, frozen=True):
    opened_at: float
    accepted: bool
    chance: float  # of going to a reader
    predicted: list[str]
    site: str | None
    blind: bool  # False once a first read was not
    drawn: bool = False  # it drew the audit flag, accepted or not


def stratum(case: Case) -> Stratum:
    accepted = case.result.decision == "accept"
    chance = case.audit_rate if accepted else 1.0
    predicted, blind = named(case.result.prediction), not case.reads or case.reads[0].blind
    return Stratum(case.created_at, accepted, chance, predicted, case.site, blind, case.audit)


def named(answer: Answer | None) -> list[str]:
    """The classes that an answer names: none, if it is a value or a mask."""
    if not answer:
        return []
    return [answer["label"]] if "label" in answer else list(answer.get("findings", ()))


def counts_as_label(case: Case) -> bool:
    """Settled with an answer, and first read blind.

    Later readers come in only on doubt, so to ask the same of them would drop mostly errors.
    """
    return bool(case.verdict and case.verdict.answer and case.reads[0].blind)
