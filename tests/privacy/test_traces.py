import base64
import json
import re
import subprocess
import sys

import pytest

from tests.privacy.visit import NAME, NOTE

PLANTED = re.compile(NAME.encode(), re.IGNORECASE)


@pytest.mark.parametrize("place", ["log", "replies", "images", "events", "news", "files"])
def test_a_planted_name_is_nowhere(aftermath, place):
    found = getattr(aftermath, place)
    texts = found.splitlines() if isinstance(found, bytes) else found
    # What a result for the PACS must carry is held until that result is final.
    texts = [text for text in texts if not text.startswith(b'{"format":1,"patient_and_study":')]
    assert texts or (place == "files" and len(aftermath.ports) == 4)  # then they are in S3
    assert [text[-400:] for text in texts if PLANTED.search(text)] == []


def test_the_store_has_the_name_in_a_readers_note_alone(aftermath):
    holding = [value for value in aftermath.records.values() if PLANTED.search(value)]
    assert len(holding) == 1
    assert not PLANTED.search(holding[0].replace(NOTE.encode(), b""))
    assert not any(map(PLANTED.search, aftermath.records))
    small = [value[10:] for key, value in aftermath.records.items() if b":file:" in key]
    assert small
    assert not any(PLANTED.search(base64.b64decode(file)) for file in small)


def test_the_log_is_json_and_has_no_line_for_a_request(aftermath):
    announced = re.compile(rb"(bars \w+ on|Taking DICOM|Serving on|  )")
    lines = [json.loads(line) for line in aftermath.log.splitlines() if not announced.match(line)]
    assert {"Serving.", "Draining.", "Stopped."} <= {line["message"] for line in lines}
    assert len(lines) < 30 < len(aftermath.replies)


def test_only_configured_connections_are_opened(aftermath):
    started = {int(line.split()[0]) for line in aftermath.calls if "execve(" in line}
    assert aftermath.workers
    assert started >= set(aftermath.workers)
    reached = set()
    for line in aftermath.calls:
        if match := re.search(r'sa_family=AF_INET6?, .*?htons\((\d+)\).*?"(.*?)"', line):
            reached.add((match[2], int(match[1])))
        elif "sa_family=" in line:  # the C library's own questions to this machine
            assert re.search(r'AF_NETLINK|AF_UNSPEC|sun_path="/var/run/nscd/socket"', line), line
    reached -= {("0.0.0.0", 0), ("::", 0)}  # how getaddrinfo ranks the wildcards; nothing is sent
    assert reached == {("127.0.0.1", port) for port in aftermath.ports}


MISHAPS = """
import asyncio, logging, os, sys, threading, warnings
from triagate import logs

name = sys.argv[1]
def fail():
    try:
        raise KeyError(name)
    except KeyError as error:
        raise ExceptionGroup(name, [ValueError(name)]) from error

async def forget():
    asyncio.get_running_loop().call_soon(lambda _: fail(), name)
    await asyncio.sleep(0)

class Dying:
    __del__ = lambda self: fail()

logs.start_service_logging()
logs.silence_native_output()
os.write(2, name.encode())
logging.getLogger("pydicom").warning(f"{name} %s", name)
warnings.warn(name)
asyncio.run(forget())
(thread := threading.Thread(target=fail)).start()
thread.join()
Dying()
fail()
"""


def test_other_libraries_and_tracebacks_give_places_and_no_values():
    log = subprocess.run([sys.executable, "-c", MISHAPS, NAME], capture_output=True).stderr
    assert not PLANTED.search(log)
    lines = [json.loads(line) for line in log.splitlines()]
    loggers = ["pydicom", "warnings.UserWarning", "asyncio", *["triagate.logs"] * 3]
    assert [line["logger"] for line in lines] == loggers
    for line in lines[2:]:
        kinds = [error["type"] for error in line["errors"]]
        assert kinds == ["ExceptionGroup", "KeyError", "ValueError"]
        assert line["errors"][0]["frames"][-1].endswith("in fail")
