"""A Kubernetes control plane with no nodes: etcd, the API server and the controllers."""

import json
import os
import secrets
import subprocess
import time
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from loadtests.hospital.deployment.image import running
from loadtests.hospital.deployment.rendering import run

# The operator's own definition is not at hand. The tests check the fields against its schema.
_SERVICE_MONITORS = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: servicemonitors.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: ServiceMonitor, plural: servicemonitors}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
"""


def certificate(folder):
    """Self-signed, for 127.0.0.1. Returns it and its key."""
    files = folder / "tls.crt", folder / "tls.key"
    request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=triagate -addext"
    names = "subjectAltName=IP:127.0.0.1"
    run("openssl", *request.split(), names, "-out", files[0], "-keyout", files[1])
    return files


@contextmanager
def control_plane(folder):
    """Inside the block, kubectl and helm know of this cluster and of no other."""
    (crt, key), token, config = certificate(folder), secrets.token_hex(), folder / "kubeconfig"
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    place = {"server": "https://127.0.0.1:6443", "certificate-authority": str(crt)}
    settings = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "local", "cluster": place}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": "admin"}}],
        "current-context": "local",
    }
    config.touch(0o600)
    config.write_text(json.dumps(settings))
    programs = {
        "etcd": [f"--data-dir={folder}/etcd"],
        "kube-apiserver": [
            "--etcd-servers=http://127.0.0.1:2379",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--authorization-mode=RBAC",
            f"--token-auth-file={folder}/tokens.csv",
            f"--tls-cert-file={crt}",
            f"--tls-private-key-file={key}",
            "--service-account-issuer=https://127.0.0.1:6443",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
        ],
        "kube-controller-manager": [
            f"--kubeconfig={config}",
            "--secure-port=0",
            "--leader-elect=false",
            "--controllers=deployment,replicaset,disruption,horizontalpodautoscaling",
        ],
    }

    def ready():
        probe = subprocess.run(["kubectl", "get", "--raw=/readyz"], capture_output=True)
        return probe.returncode == 0

    private = {"KUBECONFIG": str(config), "KUBECACHEDIR": str(folder / "cache")}
    with patch.dict(os.environ, private), ExitStack() as stack:
        for program, options in programs.items():
            answers = (lambda: True) if program == "etcd" else ready
            stack.enter_context(running([program, *options], folder / f"{program}.log", answers))
        run("kubectl", "apply", "--filename=-", input=_SERVICE_MONITORS)
        run("kubectl", "wait", "--for=condition=Established", "crd", "--all")
        yield


def restricted_namespace(name):
    run("kubectl", "create", "namespace", name)
    labels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
    run("kubectl", "label", "namespace", name, *labels)


def get(namespace, *what):
    return json.loads(run("kubectl", "--namespace", namespace, "get", *what, "-o", "json").stdout)


def pods(namespace, count):
    """Those that admission let in, once there are `count` or time is up."""
    for _ in range(90):
        if len(found := get(namespace, "pods")["items"]) >= count:
            break
        time.sleep(1)
    return found
