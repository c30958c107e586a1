"""The chart: installed on a control plane, and then its pods started as a kubelet would."""

import os
import tempfile
from base64 import b64decode
from pathlib import Path

from loadtests.hospital.deployment import cluster, visit
from loadtests.hospital.deployment.image import running
from loadtests.hospital.deployment.rendering import CHART, EVERYTHING, SECRETS, helm, run
from loadtests.hospital.figures import Figure, at_least, holds
from loadtests.servers import ROOT, S3, Redis


def check(image, folder):
    with cluster.control_plane(folder), Redis(folder / "redis") as redis, S3(folder / "s3") as s3:
        credentials = dict(s3.environment_for_clients)
        runnable = {
            "s3": {"url": s3.url, "endpoint": credentials.pop("AWS_ENDPOINT_URL")},
            "bundles": {"serve": ["chest-xray/bundle"]},
            **{name: EVERYTHING[name] for name in ("options", "tls", "serviceMonitor")},
        }
        figures = [Figure("API server", run("kube-apiserver", "--version").stdout.strip())]
        for namespace, values in {"example": {}, "everything": EVERYTHING, "run": runnable}.items():
            figures += _install(namespace, values)
        figures.append(holds("That namespace refuses a pod that is not confined", _refuses_root()))

        secret = {name: value for name, value in credentials.items() if "KEY" in name} | {
            "TRIAGATE_ADMIN_KEY": SECRETS["TRIAGATE_ADMIN_KEY"],
            "TRIAGATE_REDIS_URL": redis.url,
        }
        create = "kubectl", "--namespace=run", "create", "secret"
        run(*create, "generic", "triagate", *(f"--from-literal={k}={v}" for k, v in secret.items()))
        run(*create, "tls", "triagate-tls", f"--cert={folder}/tls.crt", f"--key={folder}/tls.key")

        first, second = (pod["spec"] for pod in cluster.pods("run", 2))
        http = visit.client("https://127.0.0.1:8000", folder / "tls.crt")
        with _start(image, first, http, folder) as (process, wait):
            case_id, served = visit.first_life(
                http, process, wait, first["terminationGracePeriodSeconds"]
            )
        with _start(image, second, http, folder):
            shared = visit.finds(http, case_id)
    return [*figures, *served, holds("The other pod has the case and its image, over TLS", shared)]


def _install(namespace, values):
    cluster.restricted_namespace(namespace)
    where = f"--namespace={namespace}"
    rendered = helm("template", "triagate", CHART, where, values=values).stdout
    strictly = "--validate=strict", "--warnings-as-errors", "--dry-run=server"
    accepted = run("kubectl", where, "apply", *strictly, "--filename=-", input=rendered).stdout
    helm("install", "triagate", CHART, where, values=values)
    return [
        at_least(f"Values '{namespace}': objects strictly valid", len(accepted.splitlines()), 7),
        at_least("  pods admitted at the level restricted", len(cluster.pods(namespace, 2)), 2),
    ]


def _refuses_root():
    unconfined = "--overrides", '{"spec": {"serviceAccountName": "triagate"}}'
    try:
        run("kubectl", "--namespace=run", "run", "root", "--image=none", *unconfined)
    except RuntimeError as error:
        return "violates PodSecurity" in str(error)
    return False


def _start(image, pod, http, folder):
    (container,), security = pod["containers"], pod["securityContext"]
    environment, volumes = {}, {volume["name"]: volume for volume in pod["volumes"]}
    for source in container["envFrom"]:
        environment |= _secret(source["secretRef"]["name"])
    for variable in container["env"]:
        if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
            environment[variable["name"]] = _secret(reference["name"])[reference["key"]]
        else:
            environment[variable["name"]] = variable["value"]
    mounts = [
        (
            _volume(volumes[mount["name"]], security["fsGroup"], folder),
            mount["mountPath"],
            mount.get("readOnly", False),
        )
        for mount in container["volumeMounts"]
    ]
    command = image.command(
        [*image.entrypoint, *container["args"]],
        environment,
        mounts,
        user=f"{security['runAsUser']}:{security['runAsGroup']}",
        groups=[security["fsGroup"]],
        read_only=container["securityContext"]["readOnlyRootFilesystem"],
    )
    probes = [container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "liveness", "readiness")]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    urls = [f"{at['scheme'].lower()}://127.0.0.1:{ports[at['port']]}{at['path']}" for at in probes]
    return running(command, folder / "pod.log", lambda: all(visit.answers(http, u) for u in urls))


def _secret(name):
    stored = cluster.get("run", "secret", name)["data"]
    return {key: b64decode(value).decode() for key, value in stored.items()}


def _volume(volume, group, folder):
    """Owned by root and the pod's group, as the kubelet leaves it."""
    if "persistentVolumeClaim" in volume:
        return ROOT / "models"
    path = Path(tempfile.mkdtemp(dir=folder))
    os.chown(path, 0, group)
    path.chmod(0o2777)
    if secret := volume.get("secret"):
        for name, content in _secret(secret["secretName"]).items():
            (path / name).write_text(content)
            (path / name).chmod(secret["defaultMode"])
    return path
