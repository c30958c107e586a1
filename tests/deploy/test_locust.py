import os
import subprocess
import sys
import time
from importlib.util import find_spec

from loadtests.servers import ADMIN_KEY, ROOT, Triagate
from tests.auth.callers import key_for
from tests.support import encode, missing, strange_case


def test_the_scenario_reviews_its_own_cases_and_never_another_callers(bundle, tmp_path):
    find_spec("locust") or missing("locust")
    (files := tmp_path / "files").mkdir()
    (files / "case.png").write_bytes(encode(strange_case()))

    with Triagate([bundle.path], tmp_path / "state", "--workers", 1) as server:

        def locust(sender):
            options = "--headless --only-summary -u 2 -r 2 -t 100 --rate 2 --read-seconds 0"
            command = [sys.executable, "-m", "locust", "-f", ROOT / "loadtests/locustfile.py"]
            command += ["-H", server.url, "--model", "bars", "--files", files, *options.split()]
            keys = {"TRIAGATE_LOAD_KEY": sender, "TRIAGATE_LOAD_REVIEW_KEYS": reader}
            output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            return subprocess.Popen(command, env=os.environ | keys, **output)

        def refusal(run):
            output, _ = run.communicate()
            assert run.returncode == 1, output
            return output

        def cases(**query):
            return server.http.get("/cases", params=query).json()["cases"]

        sender, reader = (
            key_for(server, "loadtest", "predict"),
            key_for(server, "loadtest-reader", "review"),
        )
        assert "take keys named loadtest" in refusal(locust(ADMIN_KEY))
        assert not cases()

        run = locust(sender)
        while not cases(state="reviewed") and run.poll() is None:
            time.sleep(0.1)
        real = server.http.post("/predict", content=encode(strange_case(1))).json()["case_id"]
        assert "It was put back" in refusal(run)
        case = server.http.get(f"/cases/{real}").json()
        assert (case["state"], case["reads"]) == ("queued", [])

        count = len(cases())
        assert "has cases from another caller" in refusal(locust(sender))
        assert len(cases()) == count
