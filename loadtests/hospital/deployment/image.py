"""Following the Dockerfile in a bare Debian, with bubblewrap in place of a container engine."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import psutil

from loadtests.servers import ROOT

BASE = "python:3.14-slim-trixie"
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# What a builder takes from its host in order to reach a package index.
_NETWORK = "/etc/resolv.conf", "/etc/hosts", "/etc/ssl/certs/ca-certificates.crt"
_PIP = "PIP_INDEX_URL", "PIP_CERT", "PIP_DEFAULT_TIMEOUT"


@dataclass
class Image:
    root: Path
    env: dict = field(default_factory=lambda: {"PATH": _PATH})
    workdir: str = "/"
    user: str = "0:0"
    entrypoint: list = field(default_factory=list)
    cmd: list = field(default_factory=list)

    def path(self, inside):
        return self.root / Path(self.workdir, inside).relative_to("/")

    def command(self, arguments, env=(), mounts=(), user=None, groups=(), read_only=False):
        """`mounts` are (source, target, read only). Only root keeps any capability."""
        line = ["bwrap", "--bind", self.root, "/", "--dev", "/dev", "--proc", "/proc"]
        for source, target, locked in mounts:
            self.path(target).parent.mkdir(parents=True, exist_ok=True)
            line += ["--ro-bind" if locked else "--bind", source, target]
        line += ["--remount-ro", "/"] if read_only else []
        line += ["--unshare-pid", "--as-pid-1", "--chdir", self.workdir, "--clearenv"]
        for name, value in {"HOME": "/tmp", **self.env, **dict(env)}.items():
            line += ["--setenv", name, value]
        uid, gid = (user or self.user).split(":")
        if uid != "0":
            line += ["setpriv", f"--reuid={uid}", f"--regid={gid}", "--no-new-privs"]
            line += [f"--groups={','.join(map(str, [gid, *groups]))}", "--bounding-set=-all"]
        return [*map(str, line), *arguments]


def bare_debian(root):
    """Stands in for BASE: the same Debian, with this Python in /usr/local, and no more."""
    if not (root / "usr/local/bin/python3").exists():
        packages = "--include=ca-certificates,passwd,libexpat1,libffi8,libsqlite3-0,libssl3t64"
        command = ["mmdebstrap", "--quiet", "--variant=apt", packages, "trixie", root]
        subprocess.run(command, check=True)
        subprocess.run(["cp", "-a", f"{sys.base_prefix}/.", root / "usr/local"], check=True)
        subprocess.run(["ldconfig", "-r", root], check=True)
    return Image(root)


def read_stages():
    """For each stage of the Dockerfile, its parent and its (instruction, text) pairs."""
    text = re.sub(r"(?m)^\s*#.*\n", "", (ROOT / "Dockerfile").read_text()).replace("\\\n", " ")
    stages, arguments, steps = {}, {}, None
    for instruction, rest in (line.split(maxsplit=1) for line in text.splitlines() if line):
        if instruction == "FROM":
            parent, _, name = _expand(rest, arguments).split()
            stages[name] = parent, (steps := [])
        elif steps is None:
            arguments |= _pairs(rest, {})
        else:
            steps.append((instruction, rest))
    return stages


class Builder:
    def __init__(self, base, folder):
        self._stages, self._images, self._folder = read_stages(), {BASE: base}, folder
        self._context = _context(folder / "context")

    def build(self, name):
        if name not in self._images:
            parent, steps = self._stages[name]
            parent, arguments = self.build(parent), {}
            image = replace(parent, root=self._folder / name, env=dict(parent.env))
            _copy(parent.root, image.root)
            for instruction, text in steps:
                self._follow(image, arguments, instruction, text)
            self._images[name] = image
        return self._images[name]

    def _follow(self, image, arguments, instruction, text):
        match instruction:
            case "ARG":
                arguments |= _pairs(text, image.env)
            case "ENV":
                image.env |= _pairs(text, image.env)
            case "WORKDIR":
                image.workdir = text
                image.path(".").mkdir(parents=True, exist_ok=True)
            case "USER":
                image.user = text
            case "ENTRYPOINT" | "CMD":
                setattr(image, instruction.lower(), json.loads(text))
            case "COPY":
                *sources, target = text.split()
                origin = self._context
                if sources[0].startswith("--from="):
                    origin = self.build(sources.pop(0).removeprefix("--from=")).root
                for source in sources:
                    _copy(origin / source.lstrip("/"), image.path(target))
            case "RUN":
                pip = {name: os.environ[name] for name in _PIP if name in os.environ}
                mounts = [(file, file, True) for file in _NETWORK]
                command = image.command(["sh", "-c", text], pip | arguments, mounts)
                subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            case "VOLUME" | "EXPOSE":
                pass
            case _:
                raise NotImplementedError(f"The Dockerfile's {instruction} is not followed here.")


@contextmanager
def running(command, log, answers, seconds=120):
    """Yields the container's first process, once `answers()`, and a wait for its exit status."""
    with log.open("ab") as output:
        wrapper = psutil.Popen(command, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + seconds
        while not answers():
            if wrapper.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{log.stem} did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.2)
        yield (wrapper.children() or [wrapper])[0], wrapper.wait
    finally:
        with suppress(psutil.NoSuchProcess):
            for process in (*wrapper.children(), wrapper):
                process.kill()
        wrapper.wait()


def _context(folder):
    """What .dockerignore lets through. It shuts out everything, and then names exceptions."""
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    for name in (line[1:] for line in lines if line.startswith("!")):
        _copy(ROOT / name, folder / name)
    for cache in list(folder.rglob("__pycache__")):
        shutil.rmtree(cache)
    return folder


def _copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cp", "-a", f"{source}/." if source.is_dir() else source, target], check=True)


def _expand(text, values):
    return re.sub(r"\$\{(\w+)\}", lambda match: values[match[1]], text)


def _pairs(text, values):
    return dict(pair.split("=", 1) for pair in shlex.split(_expand(text, values)))
