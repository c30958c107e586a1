"""Running the `triagate` command and other programs."""

import os
import subprocess

from typer.testing import CliRunner

from tests.support import need
from triagate.cli import app


def invoke(*arguments):
    """The command in this process, which spares its start. Errors are raised as they are."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def patched(server, code):
    """The server and each of its workers will run `code` as they start."""
    folder = server.log.parent
    (folder / "sitecustomize.py").write_text(code)
    server.environment["PYTHONPATH"] = f"{folder}{os.pathsep}{os.environ.get('PYTHONPATH', '')}"
    return server


def certificate(folder, name, *options):
    """A self-signed one for 127.0.0.1, and its key."""
    files = folder / f"{name}.crt", folder / f"{name}.key"
    command = [need("openssl"), "req", "-x509", "-newkey", "ec", "-subj", f"/CN={name}"]
    command += ["-pkeyopt", "ec_paramgen_curve:P-256", "-addext", "subjectAltName=IP:127.0.0.1"]
    command += ["-out", files[0], "-keyout", files[1], *(options or ["-nodes"])]
    subprocess.run(command, check=True, capture_output=True)
    return files
