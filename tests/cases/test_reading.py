"""Whatever readers do, in whatever order."""

from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from triagate import cases
from triagate.cases import Case, Lease, ModelId, Priority, Result, Uncertainty, reading
from triagate.cases.records import Opinion, Read
from triagate.errors import TriagateError

ACTIONS = st.tuples(
    st.sampled_from(["claim and read", "claim", "read", "release", "wait"]),
    st.sampled_from(["a", "b", "c", "d"]),
    st.sampled_from(["answered", "answered", "cannot_tell", "second_opinion"]),
    st.sampled_from(["model's", "other", "third"]),
)


def new_case(decision, at=0.0, urgency="routine"):
    result = Result(ModelId("m", "1"), decision, [], {}, Uncertainty(0, 0, 0), 1, 0, 0)
    return Case(
        id="c",
        caller="x",
        created_at=at,
        digest="",
        result=result,
        audit=True,
        audit_rate=1,
        priority=Priority(urgency),
    )


@given(st.sampled_from(["accept", "review"]), st.lists(ACTIONS, max_size=30))
def test_a_case_settles_once_by_three_different_readers_at_most(decision, actions):
    case, now, log = new_case(decision), 0.0, []

    def take(transition, *arguments):
        nonlocal case
        with suppress(TriagateError):
            case, events = transition(case, *arguments) or (case, [])
            log.extend(event["type"] for event in events)

    for action, who, outcome, label in actions:
        now += 100 if action == "wait" else 1
        if "claim" in action:
            take(reading.claim, Lease(who, who, now + 50), now)
        if action == "release":
            take(reading.release, who, who, now)
        if "read" in action:
            answer = {"label": label} if outcome == "answered" else {}
            agrees = bool(answer and case.reads and case.reads[0].opinion.answer == answer)
            weighed = reading.Weighed(bool(answer) and label != "model's", agrees)
            take(
                reading.add_read, Read(Opinion(who, now, outcome, answer), who, True), weighed, True
            )

        readers = [read.opinion.reviewer for read in case.reads]
        assert len(set(readers)) == len(readers) <= 3
        assert log.count("case.reviewed") == case.settled == (not cases.entries(case))
        assert case.settled or len(readers) < 3
        assert cases.decode(cases.encode(case)) == case
        if (
            case.settled
            and decision == "accept"
            and case.verdict.answer not in ({}, {"label": "model's"})
        ):
            assert len(readers) > 1


def test_a_routine_case_does_not_starve():
    old, new = new_case("review"), new_case("review", at=86401, urgency="emergency")
    assert cases.entries(old)[0].score < cases.entries(new)[0].score


def read(case, who, outcome, weighed, second_reads=True):
    case, _ = reading.claim(case, Lease(who, who, 9), 0)
    opinion = Opinion(who, 1, outcome, {"label": "other"})
    return reading.add_read(case, Read(opinion, who, True), weighed, second_reads)


def test_a_contradiction_is_disputed_even_if_it_settles_at_once():
    case, events = read(new_case("accept"), "a", "answered", reading.Weighed(True, False), False)
    assert [event["type"] for event in events] == ["case.read", "case.disputed", "case.reviewed"]
    assert (case.disputed_at, events[-1]["disputed"]) == (None, True)
    _, (amended,) = reading.amend(case, Opinion("a", 2, "answered", {"label": "third"}), 9, True)
    assert amended["contradicts"]
    assert "stratum" not in amended


def test_a_second_reader_who_agrees_but_asks_for_another_settles_nothing():
    case, _ = read(new_case("accept"), "a", "answered", reading.Weighed(True, False))
    case, _ = read(case, "b", "second_opinion", reading.Weighed(True, True))
    assert not case.settled
