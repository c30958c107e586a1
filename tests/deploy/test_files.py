"""The Dockerfile, the compose file and the chart. loadtests.hospital.deployment runs them."""

import tomllib

import pytest
import typer.main
import yaml

from loadtests.hospital.deployment import rendering
from loadtests.hospital.deployment.image import read_stages
from loadtests.servers import ROOT
from tests.support import need
from triagate.cli.serve import serve


@pytest.fixture(scope="module")
def objects():
    need("helm")
    return rendering.chart(rendering.EVERYTHING)


def serve_command():
    (app := typer.Typer()).command()(serve)
    return typer.main.get_command(app)


def test_the_builder_is_given_all_that_the_wheel_needs():
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    wheel = wheel["targets"]["wheel"]
    steps = read_stages()["source"][1]
    copied = {name for kind, text in steps if kind == "COPY" for name in text.split()[:-1]}
    let_in = {line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line[0] == "!"}
    assert copied == let_in
    for needed in (*wheel["packages"], *wheel["force-include"]):
        assert any(needed.startswith(name) for name in copied), needed


def test_compose_is_valid_and_open_to_this_machine_only():
    need("docker-compose")
    services = rendering.compose()["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 3
    mounts = [mount for service in services.values() for mount in service.get("volumes", [])]
    assert all((ROOT / mount["source"]).exists() for mount in mounts if mount["type"] == "bind")
    known = {option.envvar for option in serve_command().params} | {"TRIAGATE_ADMIN_KEY"}
    assert set(services["triagate"]["environment"]) <= known


@pytest.mark.parametrize("secret", rendering.SECRETS)
def test_compose_has_no_default_password(secret):
    need("docker-compose")
    with pytest.raises(RuntimeError, match=secret):
        rendering.compose(rendering.SECRETS | {secret: ""})


def test_serve_takes_the_charts_arguments(objects):
    pod = objects["Deployment"]["spec"]["template"]["spec"]
    command, *arguments = pod["containers"][0]["args"]
    given = serve_command().make_context(command, arguments).params
    assert (given["device"], given["second_reads"]) == ("cuda", False)
    assert given["false_alarm_cases"] == 2_000_000  # which Helm would print as 2e+06
    assert pod["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == 1
    sleep = pod["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"]
    assert pod["terminationGracePeriodSeconds"] > sleep + given["drain_seconds"]


def test_the_monitor_fits_the_operators_schema_and_finds_the_service(objects):
    from cloudcoil.models.prometheus_operator.v1 import ServiceMonitor  # takes seconds

    monitor = ServiceMonitor.model_validate(objects["ServiceMonitor"], extra="forbid")
    labels = objects["Service"]["metadata"]["labels"]
    assert monitor.spec.selector.match_labels.items() <= labels.items()


def test_the_autoscaler_reads_a_series_that_the_service_has(objects, server):
    (metric,) = objects["HorizontalPodAutoscaler"]["spec"]["metrics"]
    name = metric["pods"]["metric"]["name"]
    assert f"# TYPE {name} gauge" in server.http.get("/metrics").text
    adapter = yaml.safe_load((ROOT / "deploy/helm/prometheus-adapter-values.yaml").read_text())
    assert adapter["rules"]["custom"][0]["seriesQuery"].startswith(name + "{")


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"s3": {"url": ""}}, "s3"),
        ({"existingSecret": ""}, "existingSecret"),
        ({"options": {"redis-url": "redis://redis"}}, "redis-url"),
        ({"networkPolicy": {"clients": []}}, "clients"),  # which would let everyone in
        ({"replica": 3}, "replica"),
    ],
)
def test_the_chart_refuses_values_that_would_lose_or_expose_cases(values, named):
    need("helm")
    with pytest.raises(RuntimeError, match=named):
        rendering.chart(values)
