"""What the service talks to, on free loopback ports: a webhook receiver and a real PACS."""

import io
import json
import os
import secrets
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pydicom
from pynetdicom import AE, AllStoragePresentationContexts, build_context, evt
from standardwebhooks import Webhook

from loadtests.servers import Server, free_port
from tests.auth.callers import key_for
from tests.support import missing, need
from triagate.client import Client

SECRET = "whsec_" + "c2VjcmV0" * 5
_DICOMWEB = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")


def eventually(probe, seconds=90):
    """The first true value of `probe`. The limit is for a test that has already failed."""
    end = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.05)
    return value


def read_next(server, wanted=None, **answer):
    """As a reader who is new each time: the next case, or the `wanted` one. Returns its id."""
    with Client(server.url, key_for(server, secrets.token_hex(4), "review")) as reader:
        while wanted not in (None, (claim := reader.claim()).case_id):
            pass
        return reader.settle(claim, **answer).case_id


def metric(server, series):
    lines = server.http.get("/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(series))


def files_holding(folder, text):
    found = []
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # a running service may just have deleted it
            if path.is_file() and text in path.read_bytes():
                found.append(path)
    return found


class Receiver:
    """Checks signatures with the reference library. Answers with `statuses`, then with 204."""

    def __init__(self, *statuses, location=""):
        self.port, self.tries, self.taken = free_port(), [], {}
        self.url = f"http://127.0.0.1:{self.port}/hook"
        self._statuses, self._location = list(statuses), location

    def toml(self, name="ris", more=""):
        return f'[[webhooks]]\nname = "{name}"\nurl = "{self.url}"\nsecret = "{SECRET}"\n{more}\n'

    def news(self):
        return sorted((each["type"], each["data"]["case_id"]) for each in list(self.taken.values()))

    def __enter__(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                receiver.tries.append(self.headers["webhook-id"])
                body = self.rfile.read(int(self.headers["content-length"]))
                message = Webhook(SECRET).verify(body, dict(self.headers))
                status = receiver._statuses.pop(0) if receiver._statuses else 204
                if status == 204:
                    receiver.taken[self.headers["webhook-id"]] = message
                self.send_response(status)
                self.send_header("Location", receiver._location)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=[0.05]).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


@contextmanager
def taking_pacs(port=0, only=None, tls=None):
    """A PACS that takes any object, or `only` one class. Gives its port, and what it has taken."""
    pacs, taken = AE("PACS"), []
    pacs.supported_contexts = [build_context(only)] if only else AllStoragePresentationContexts
    handlers = [(evt.EVT_C_STORE, lambda event: taken.append(event.dataset) or 0)]
    place = "127.0.0.1", port
    listener = pacs.start_server(place, block=False, ssl_context=tls, evt_handlers=handlers)
    try:
        yield listener.server_address[1], taken
    finally:
        pacs.shutdown()


def dcmtk(program):
    """pynetdicom installs scripts of the same names, so look beside one that it lacks."""
    return Path(need("dcmdump")).with_name(program)


class Orthanc(Server):
    def __init__(self, folder):
        program = Path("/usr/sbin/Orthanc")
        program = program if os.access(program, os.X_OK) else need("Orthanc")
        if not _DICOMWEB.exists():
            missing("Orthanc's DICOMweb plugin")
        self.port, self.dicom_port = free_port(), free_port()
        self.http = httpx.Client(
            base_url=f"http://127.0.0.1:{self.port}", trust_env=False, timeout=120
        )
        settings = {
            "StorageDirectory": str(folder),
            "HttpPort": self.port,
            "DicomPort": self.dicom_port,
            "DicomAet": "PACS",
            "DicomCheckCalledAet": True,
            "DicomModalitiesInDatabase": True,
            "Plugins": [str(_DICOMWEB)],
        }
        super().__init__([program, folder / "orthanc.json"], folder)
        (folder / "orthanc.json").write_text(json.dumps(settings))

    def answers(self):
        return self.http.get("/system").is_success

    def add(self, *files):
        """Returns Orthanc's id of their study."""
        (study,) = {self.http.post("/instances", content=x).json()["ParentStudy"] for x in files}
        return study

    def results(self, study_uid):
        """What Triagate has put into a study, in the order of its making."""
        query = {"StudyInstanceUID": study_uid, "Manufacturer": "Triagate"}
        found = self.http.post("/tools/find", json={"Level": "Instance", "Query": query}).json()
        files = [self.http.get(f"/instances/{each}/file").content for each in found]
        datasets = [pydicom.dcmread(io.BytesIO(file)) for file in files]
        return sorted(
            datasets, key=lambda each: (each.ContentDate, each.ContentTime, each.Modality)
        )
