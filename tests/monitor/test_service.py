import json
import re
import shutil
import subprocess

import httpx
import numpy as np
import pytest

from loadtests.servers import ADMIN_KEY, ROOT, Server, Triagate, free_port
from tests.monitor.hospital import Hospital
from tests.peers import eventually
from tests.programs import invoke
from tests.support import bars, clear_case, encode, need, strange_case
from triagate.bundle import open_bundle
from triagate.errors import SetupError

DEPLOY = ROOT / "deploy"


class Prometheus(Server):
    """With the shipped configuration, but for its targets and its pace."""

    def __init__(self, folder, replicas):
        shutil.copytree(DEPLOY / "prometheus", folder)
        (folder / "monitor.key").write_text(ADMIN_KEY)
        targets = json.dumps([f"127.0.0.1:{replica.port}" for replica in replicas])
        file = folder / "prometheus.yml"
        file.write_text(
            file.read_text().replace("15s", "1s").replace('["127.0.0.1:8000"]', targets)
        )
        self.port = free_port()
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{self.port}", trust_env=False)
        places = [f"--config.file={file}", f"--storage.tsdb.path={folder / 'data'}"]
        listen = f"--web.listen-address=127.0.0.1:{self.port}"
        super().__init__([need("prometheus"), *places, listen], folder)

    def answers(self):
        return self.http.get("/-/ready").is_success

    def query(self, text):
        found = self.http.get("/api/v1/query", params={"query": text}).json()["data"]["result"]
        return [each for each in found if each["value"][1] != "NaN"]


def test_the_rules_pass_their_tests_and_each_alert_has_a_runbook_line():
    folder = DEPLOY / "prometheus"
    subprocess.run([need("promtool"), "test", "rules", "rules.test.yml"], cwd=folder, check=True)
    for name in re.findall(r"alert: (\w+)", (folder / "rules.yml").read_text()):
        assert f"| `{name}` |" in (DEPLOY / "runbook.md").read_text()
        assert f"alertname: {name}" in (folder / "rules.test.yml").read_text()


def test_two_replicas_drift_and_pause_together_and_prometheus_sees_it(sampled, redis, tmp_path):
    (site := tmp_path / "site.toml").write_text('[sites]\nnorth = ["admin"]')
    options = "--workers", 1, "--redis-url", redis.url, "--site", site, "--drift-audit-rate", 1
    one, two = (Triagate([sampled.path], tmp_path / "state", *options) for _ in range(2))
    with one, two, Prometheus(tmp_path / "prometheus", [one, two]) as prometheus:
        hospital = Hospital(one)
        assert 'triagate_coverage{model="bars"} NaN' in one.http.get("/metrics").text
        hospital.send(*bars(200, seed=1), two)
        hospital.read()
        healthy = hospital.report()
        whole, *groups = healthy["groups"]
        assert (healthy["paused"], healthy["drift_alarm"]) == (None, False)
        assert whole["coverage"]["low"] < 0.95 < whole["coverage"]["high"]
        assert whole | {"kind": "site", "name": "north"} in groups
        assert hospital.report(two)["groups"] == healthy["groups"]

        hospital.send([strange_case(seed) for seed in range(30)], [0] * 30)
        eventually(lambda: all(hospital.report(each)["audit_rate"] == 1 for each in (one, two)))
        eventually(lambda: prometheus.query('ALERTS{alertname="TriagateDrift"}'))
        hospital.send([clear_case()] * 10, [2] * 10, two)
        hospital.read()
        eventually(lambda: prometheus.query('ALERTS{alertname="TriagatePaused"}'))
        assert hospital.report()["paused"]["cause"] == "audits"
        for replica in (one, two):
            case = replica.http.post(
                "/predict?urgency=emergency", content=encode(clear_case())
            ).json()
            assert (case["decision"], case["reasons"]) == ("review", ["paused"])
            assert one.http.get(f"/cases/{case['case_id']}/input").is_success
            hospital.truth[case["case_id"]] = "left"
        assert hospital.report()["queue"]["overdue"] == 2

        eventually(lambda: len(prometheus.query("up == 1")) == 2)  # a scrape has only a second
        for panel in json.loads((DEPLOY / "grafana" / "triagate.json").read_text())["panels"]:
            for target in panel["targets"]:
                text = target["expr"].replace("$model", "bars").replace("$sign", "distance")
                if "/predict" in text:  # a rate needs requests between two scrapes
                    eventually(
                        lambda text=text: one.http.post("/predict") and prometheus.query(text)
                    )
                eventually(lambda text=text: prometheus.query(text))

        where = "--state", tmp_path / "state", "--redis-url", redis.url
        with pytest.raises(SetupError, match="There are 0 labelled cases"):  # since the pause
            invoke("recalibrate", sampled.path, "--out", tmp_path / "new", *where)

        one.kill()
        assert two.http.post("/models/bars/resume").status_code == 204
        assert hospital.send([clear_case()], [0], two)[0]["decision"] == "accept"
        assert hospital.report(two)["pause_evidence"] < 0.01


def test_a_pause_outlives_a_restart_and_ends_with_a_recalibrated_bundle(sampled, tmp_path):
    state, new = tmp_path / "state", tmp_path / "new"
    recalibrate = "recalibrate", sampled.path, "--out", new, "--state", state
    server = Triagate([sampled.path], state, "--workers", 1)
    with server:
        assert server.http.post("/models/bars/pause").status_code == 204
        assert server.http.post("/models/other/pause").status_code == 404
        hospital = Hospital(server)
        hospital.send(*bars(450, seed=3))
        with pytest.raises(SetupError, match="450 from the first that still waits"):
            invoke(*recalibrate)
    with server:
        hospital.read()
        report = hospital.report()
        assert (report["paused"]["by"], report["drift_alarm"]) == ("admin", False)
    assert invoke(*recalibrate).exit_code == 0
    certificate = open_bundle(new).manifest.certificate
    assert (certificate.certification_cases, certificate.threshold is None) == (300, False)
    assert np.isin(sampled.seen().calibrated, open_bundle(new).seen().calibrated).all()
    with Triagate([new], state, "--workers", 1) as server:
        assert server.http.post("/predict", content=encode(clear_case())).json()["reasons"] == []
