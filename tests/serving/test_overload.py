"""More work than the model can do, callers that give up, and stopping."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from loadtests.servers import Triagate
from tests.peers import eventually, metric
from tests.programs import patched
from tests.support import clear_case, encode
from triagate.errors import Overloaded
from triagate.serving import line
from triagate.serving.line import Line, Ticket
from triagate.serving.room import Room

CLEAR = encode(clear_case())

# Each worker notes the four letters after a PNG, and stays on "hold" while that file exists.
HOLDING_CODEC = """
import pathlib, sys, time
if "triagate.serving.worker" in sys.orig_argv:
    from triagate import inputs

    def decode(content, *args, decode=inputs.decode, here=pathlib.Path(__file__).parent):
        if (mark := bytes(content[-4:])).isalpha():
            with (here / "seen").open("ab") as seen:
                seen.write(mark + b" ")
            while mark == b"hold" and (here / "hold").exists():
                time.sleep(0.01)
        return decode(content, *args)

    inputs.decode = decode
"""


@pytest.fixture(scope="module")
def narrow(bundle, tmp_path_factory):
    folder = tmp_path_factory.mktemp("narrow")
    options = "--workers", 1, "--max-waiting", 3, "--max-wait-seconds", 600
    server = patched(Triagate([bundle.path], folder / "state", *options), HOLDING_CODEC)
    server.seen = lambda: (folder / "seen").read_text().split()
    with server:
        yield server


def waiting(server):
    return metric(server, "triagate_inference_wait_seconds")


@contextmanager
def held(server):
    """The one worker is busy inside. It gives a function that queues a case behind that."""
    (hold := server.log.with_name("hold")).touch()
    hold.with_name("seen").write_text("")

    def send(mark, **query):
        before = waiting(server)
        reply = threads.submit(server.http.post, "/predict", content=CLEAR + mark, params=query)
        eventually(server.seen if mark == b"hold" else lambda: waiting(server) > before)
        return reply

    with ThreadPoolExecutor(8) as threads:
        try:
            send.first = send(b"hold")
            yield send
        finally:
            hold.unlink()


def open_request(server, length):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    connection.sendall(
        f"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: {length}\r\n"
        f"Authorization: {server.headers['Authorization']}\r\n\r\n".encode()
    )
    return connection


def test_a_full_line_refuses_routine_cases_unread_and_takes_urgent_ones_first(narrow):
    with held(narrow) as send:
        replies = [send(b"rout") for _ in range(3)]
        with open_request(narrow, 2**20) as unsent:
            refusal = unsent.recv(4096).lower()
        assert refusal.startswith(b"http/1.1 429")
        assert b"retry-after: " in refusal
        assert narrow.http.post("/predict/batch", files={"file": CLEAR}).status_code == 429
        later = narrow.http.post("/predict", content=CLEAR, headers={"Prefer": "respond-async"})
        replies += [send(b"urge", urgency="urgent"), send(b"emer", urgency="emergency")]
        eventually(lambda: metric(narrow, "triagate_inference_backlog") > 0)
    assert {reply.result().status_code for reply in replies} == {200}
    assert narrow.seen() == ["hold", "emer", "urge", "rout", "rout", "rout"]
    eventually(lambda: "decision" in narrow.http.get(later.headers["Location"]).json())


def test_a_batch_is_let_in_whole(narrow):
    results = narrow.http.post("/predict/batch", files=[("file", CLEAR)] * 20).json()["results"]
    assert [each["decision"] for each in results] == ["accept"] * 20


def test_a_case_whose_caller_has_gone_is_never_computed(narrow):
    with held(narrow) as send:
        with open_request(narrow, len(CLEAR) + 4) as impatient:
            impatient.sendall(CLEAR + b"gone")
            eventually(lambda: waiting(narrow))
        eventually(lambda: not waiting(narrow))
        patient = send(b"here")
    assert patient.result().status_code == 200
    assert narrow.seen() == ["hold", "here"]


def test_kills_from_outside_are_never_the_callers_fault(narrow):
    with held(narrow) as send:
        for deaths in range(1, 6):
            eventually(lambda deaths=deaths: len(narrow.seen()) == deaths)
            narrow.children()[0].kill()
        reply = send.first.result()
    assert (reply.status_code, reply.json()["code"]) == (503, "worker_lost")
    assert narrow.http.post("/predict", content=CLEAR).status_code == 200


def test_sigterm_finishes_the_cases_in_flight(narrow):
    with held(narrow) as send:
        queued = send(b"rout")
        narrow.process.terminate()
        eventually(lambda: "Draining" in narrow.log.read_text())
    assert [send.first.result().status_code, queued.result().status_code] == [200, 200]
    assert narrow.process.wait() == 0
    narrow.start()


def ticket(urgency="routine", seconds=0.0):
    return Ticket(None, None, urgency, seconds)


def test_the_expected_wait_bounds_the_line():
    waiting = Line(1000, 10)
    for _ in range(7):
        waiting.admit("routine", workers=2)
        waiting.join(ticket(seconds=3))
    with pytest.raises(Overloaded):
        waiting.admit("routine", workers=2)
    waiting.admit("routine", workers=3)
    waiting.admit("urgent", workers=2)


def test_a_flood_of_urgent_cases_starves_nothing_that_was_let_in(monkeypatch):
    waiting, routine = Line(1000, 10), ticket()
    clock = iter(range(1000))
    monkeypatch.setattr(line, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    waiting.join(routine)
    order = []
    for _ in range(40):
        waiting.join(ticket("emergency"))
        order.append(waiting.pop())
    assert order.index(routine) == 29


def test_routine_uploads_leave_memory_for_an_urgent_one():
    room = Room(1)
    room.take(3 * 2**20)
    with pytest.raises(Overloaded):
        room.expect(1)
    room.take(2**20, urgent=True)
    with pytest.raises(Overloaded):
        room.take(1, urgent=True)
