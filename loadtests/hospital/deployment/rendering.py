"""The compose file and the chart, as their own tools read them."""

import json
import os
import subprocess

import yaml

from loadtests.servers import ROOT

CHART = ROOT / "deploy/helm/triagate"
EXAMPLE = ROOT / "deploy/helm/example-values.yaml"
COMPOSE = ROOT / "deploy/compose/compose.yaml"
SECRETS = {
    "TRIAGATE_ADMIN_KEY": "loopback-only-admin-key",
    "REDIS_PASSWORD": "loopback-only-redis-password",
    "GRAFANA_PASSWORD": "loopback-only-grafana-password",
}
# Turns on every part of the chart that the example leaves off.
EVERYTHING = {
    "gpus": 1,
    "bundles": {"existingClaim": "", "image": "hospital/bundles:1"},
    "options": {"lease-seconds": 600, "second-reads": False, "false-alarm-cases": 2_000_000},
    "caConfigMap": "authorities",
    "tls": {"existingSecret": "triagate-tls"},
    "site": {"existingSecret": "triagate-site"},
    "dicom": {"enabled": True, "callers": ["10.1.0.0/24"]},
    "serviceMonitor": {"tlsConfig": {"serverName": "triagate"}},
}


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed: {done.stdout}{done.stderr}")
    return done


def compose(secrets=SECRETS):
    command = ["docker-compose", "--env-file", os.devnull, "--file", COMPOSE, "config"]
    environment = {"PATH": os.environ["PATH"], **secrets}
    return json.loads(run(*command, "--format", "json", env=environment).stdout)


def helm(*arguments, values):
    """With the example's values, and `values` over them."""
    return run("helm", *arguments, "--values", EXAMPLE, "--values", "-", input=json.dumps(values))


def chart(values):
    """The rendered objects, by kind. Of two Services, the one for HTTP is kept."""
    objects = yaml.safe_load_all(helm("template", "triagate", CHART, values=values).stdout)
    ordered = sorted(objects, key=lambda each: each["metadata"]["name"], reverse=True)
    return {each["kind"]: each for each in ordered}
