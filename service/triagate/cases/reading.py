"""The steps that readers take. Each returns None if it repeats one already taken, as a retry does.

One read settles a case, unless it asks for a second opinion or contradicts an accepted answer.
Then another person reads it blind. If the two differ, a third sees both reads, and decides.
"""

import hmac
from typing import Any, NamedTuple

from msgspec.structs import replace

from triagate.cases.events import Step, step
from triagate.cases.records import Case, Lease, Opinion, Read, Truth
from triagate.cases.sampling import counts_as_label, stratum
from triagate.errors import BadRequest, Conflict, Forbidden


class Weighed(NamedTuple):
    """How a new read's answer compares with others, as its task judges."""

    contradicts_model: bool
    agrees_with_first: bool
    covered: bool | None = None  # by the model's set or interval


def lease_lost() -> Conflict:
    return Conflict("This lease has expired or is not yours. Claim again.", "lease_lost")


def holds(case: Case, reviewer: str, token: str | None, now: float) -> bool:
    """With no token, whether the reviewer holds the case by any lease."""
    lease = case.lease
    if lease is None or lease.reviewer != reviewer or now >= lease.expires_at:
        return False
    return token is None or _same(lease.token, token)


def is_adjudication(case: Case) -> bool:
    return len(case.reads) >= 2


def claim(case: Case, lease: Lease, now: float) -> Step:
    if case.state(now) != "queued" or case.read_by(lease.reviewer):
        raise Conflict("This case is not waiting for this reader.", "not_queued")
    claimants = list(dict.fromkeys([*case.claimants, lease.reviewer]))
    claimed = replace(case, lease=lease, claimants=claimants)
    return step(claimed, now, lease.reviewer, {"case.claimed": {"expires_at": lease.expires_at}})


def renew(case: Case, lease: Lease, now: float) -> Step:
    if not holds(case, lease.reviewer, lease.token, now):
        raise lease_lost()
    return replace(case, lease=lease), []


def release(case: Case, reviewer: str, token: str, now: float) -> Step:
    if not holds(case, reviewer, token, now):
        raise lease_lost()
    return step(replace(case, lease=None), now, reviewer, {"case.released": {}})


def add_read(case: Case, read: Read, weighed: Weighed, second_reads: bool) -> Step | None:
    """A read that comes too late is kept as its reader's draft, and is not among the reads."""
    opinion = read.opinion
    reviewer, now = opinion.reviewer, opinion.at
    if earlier := case.read_by(reviewer):
        if _same(earlier.token, read.token) and earlier.opinion.says(opinion):
            return None
        raise Conflict("You have read this case. An amendment can change that.", "already_reviewed")
    if not holds(case, reviewer, read.token, now):
        if reviewer not in case.claimants:
            raise lease_lost()
        return replace(case, drafts=case.drafts | {reviewer: opinion}), []
    asks = opinion.outcome == "second_opinion"
    if asks and (is_adjudication(case) or not second_reads):
        raise BadRequest("No further reader is to be had for this case.", "no_second_opinion")

    accepted = case.result.decision == "accept"
    disputes = accepted and weighed.contradicts_model and case.disputed_at is None
    if not case.reads:
        settled = not second_reads or not (asks or disputes)
    elif is_adjudication(case) or not second_reads:
        settled = True
    elif case.reads[0].opinion.answer:
        settled = weighed.agrees_with_first and not asks
    else:
        settled = not (asks or disputes)

    happened = {"case.read": _facts(opinion) | {"blind": read.blind}}
    drafts = {name: draft for name, draft in case.drafts.items() if name != reviewer}
    case = replace(case, reads=[*case.reads, read], settled=settled, lease=None, drafts=drafts)
    if disputes:
        happened["case.disputed"] = {"stratum": stratum(case), "answer": opinion.answer}
    if disputes and not settled:
        case = replace(case, disputed_at=now)
    if settled:
        happened["case.reviewed"] = _facts(opinion) | {
            "blind": all(each.blind for each in case.reads),
            "contradicts": weighed.contradicts_model,
            "covered": weighed.covered,
            "counts": counts_as_label(case),
            "disputed": disputes or case.disputed_at is not None,
            "agreed": _agreed(case),
            "stratum": stratum(case),
        }
    return step(case, now, reviewer, happened)


def amend(case: Case, amendment: Opinion, window: float, contradicts: bool) -> Step | None:
    """The blind read stays as it was. Only the settling reader's amendment alters the verdict."""
    if (read := case.read_by(amendment.reviewer)) is None:
        raise Forbidden("Only someone who has read this case can amend a read.")
    if read.amendment and read.amendment.says(amendment):
        return None
    if read.amendment or amendment.at > read.opinion.at + window:
        raise Conflict(
            "A read can be amended once, and soon after. Post a ground truth instead.",
            "amendment_closed",
        )
    final = case.settled and read is case.reads[-1]
    reads = [replace(each, amendment=amendment) if each is read else each for each in case.reads]
    happened = {"case.amended": _facts(amendment) | {"final": final, "contradicts": contradicts}}
    return step(replace(case, reads=reads), amendment.at, amendment.reviewer, happened)


def add_truth(case: Case, truth: Truth, actor: str, contradicts: bool) -> Step | None:
    if case.truth and (case.truth.answer, case.truth.source) == (truth.answer, truth.source):
        return None
    happened = {"case.truth": {"answer": truth.answer, "contradicts": contradicts}}
    return step(replace(case, truth=truth), truth.at, actor, happened)


def _agreed(case: Case) -> bool | None:
    """Whether the first two readers of a settled case did, if both answered."""
    opinions = [read.opinion for read in case.reads]
    if len(opinions) < 2 or not opinions[0].answer or opinions[1].outcome != "answered":
        return None
    return len(opinions) == 2


def _facts(opinion: Opinion) -> dict[str, Any]:
    return {"outcome": opinion.outcome, "answer": opinion.answer}


def _same(token: str, other: str) -> bool:
    return hmac.compare_digest(token.encode(), other.encode())
