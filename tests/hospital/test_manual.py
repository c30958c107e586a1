"""The examples of docs/integration.md, run as written but for their ports."""

import io
import json
import os
import re
import subprocess
import sys

from pydicom import dcmread

from loadtests.servers import ADMIN_KEY, Triagate, free_port
from tests.hospital.studies import image, new_uid, says
from tests.peers import SECRET, dcmtk, eventually, taking_pacs
from tests.support import ROOT, need, strange_case


def examples(ports):
    text = (ROOT / "docs/integration.md").read_text().replace("whsec_...", SECRET)
    text = re.sub(r"\b(9000|11112|4242)\b", lambda found: str(ports[found[0]]), text)
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return {kind: [code for each, code in blocks if each == kind] for kind, _ in blocks}


def test_the_examples_do_what_the_page_says(tmp_path):
    need("curl")
    ports = {usual: free_port() for usual in ("9000", "11112", "4242")}
    blocks = examples(ports)
    start, asynchronous, batch, fhir, dicom = blocks["sh"]
    client, triton, webhook = blocks["python"]
    (tmp_path / "site.toml").write_text("\n".join(blocks["toml"]))
    scan = image(strange_case().repeat(16, 0).repeat(16, 1), new_uid(), BodyPartExamined="CHEST")
    (tmp_path / "scan.dcm").write_bytes(scan)
    (tmp_path / "README.md").write_text("No image.")
    bundle, *options = re.search(r"triagate serve (.*) &", start)[1].split()
    options = [tmp_path / each if each == "site.toml" else each for each in options]
    server = Triagate([ROOT / bundle], tmp_path / "state", *options, "--workers", 1)
    environment = os.environ | {
        "PATH": f"{dcmtk('storescu').parent}{os.pathsep}{os.environ['PATH']}",
        "TRIAGATE_ADMIN_KEY": ADMIN_KEY,
        "AUTH": f"Authorization: Bearer {ADMIN_KEY}",
        "URL": server.url,
        "SECRET": SECRET,
        "no_proxy": "127.0.0.1",
    }

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    with (tmp_path / "heard").open("w") as heard:
        receiver = subprocess.Popen([sys.executable, "-c", webhook], env=environment, stdout=heard)
    try:
        with taking_pacs(ports["4242"]) as (_, reports), server:
            case_id = json.loads(run("bash", "-ec", asynchronous))["case_id"]
            eventually(lambda: f"case.decided {case_id}" in (tmp_path / "heard").read_text())
            assert (
                json.loads(run("bash", "-ec", f"CASE={case_id}\n{fhir}"))["type"] == "transaction"
            )
            decided, refused = json.loads(run("bash", "-ec", batch))["results"]
            assert (decided["decision"], refused["error"]["status"]) == ("review", 415)
            said = [line.split()[0] for line in run(sys.executable, "-c", client).splitlines()]
            assert said == ["review", "review", "reviewed"]
            assert run(sys.executable, "-c", triton).startswith("b'review' ")
            assert list(json.loads(run("bash", "-ec", dicom))) == ["00081199"]  # stored
            eventually(lambda: reports)
    finally:
        receiver.kill()
        receiver.wait()
    assert says(reports[0])["Status"] == "Awaiting review"
    assert reports[0].StudyInstanceUID == dcmread(io.BytesIO(scan)).StudyInstanceUID
