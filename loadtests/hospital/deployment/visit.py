"""What is asked of the service in a container, whoever started it."""

import ssl
from contextlib import suppress

import httpx

from loadtests.hospital.deployment.rendering import SECRETS
from loadtests.hospital.figures import holds
from loadtests.hospital.workload import inputs


def client(url, authority=None):
    headers = {"Authorization": f"Bearer {SECRETS['TRIAGATE_ADMIN_KEY']}"}
    verify = ssl.create_default_context(cafile=authority)
    return httpx.Client(base_url=url, headers=headers, verify=verify, trust_env=False, timeout=60)


def answers(http, path):
    with suppress(httpx.TransportError):
        return http.get(path).is_success
    return False


def leave_case(http):
    """An input that is nothing like a chest, and too large to be stored with its case."""
    answer = http.post("/predict", content=inputs(1.0, 1)[0].content).raise_for_status().json()
    return answer["case_id"]


def first_life(http, process, wait, grace_seconds):
    """Returns a case that the next container should find, and figures."""
    case_id, user = leave_case(http), process.uids().real
    certified = all(model["certified"] for model in http.get("/models").json())
    process.terminate()
    return case_id, [
        holds(f"Serves a certified bundle as user {user}", certified and user != 0),
        holds("SIGTERM ends it with status 0 in its grace period", wait(grace_seconds) == 0),
    ]


def finds(http, case_id):
    return answers(http, f"/cases/{case_id}/input")


def hosts_file(folder, *names):
    """Every name is this machine, whose network here is the loopback alone."""
    (file := folder / "hosts").write_text(f"127.0.0.1 localhost {' '.join(names)}\n")
    return file, "/etc/hosts", True
