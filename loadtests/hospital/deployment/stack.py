"""The compose file's services, each with its own command, environment, user and mounts."""

import os
import shutil
import subprocess
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import httpx

from loadtests.hospital.deployment import rendering, visit
from loadtests.hospital.deployment.image import running
from loadtests.hospital.figures import holds

# For other makers' images, this machine's program runs as the image's user, on its data folder.
_STAND_INS = {
    "redis": ("redis-server", 999, "/data", []),
    "prometheus": ("prometheus", 65534, "/prometheus", ["prometheus"]),
}


class Stack:
    def __init__(self, base, image, folder):
        self._file, self._base, self._image, self._folder = rendering.compose(), base, image, folder
        self._hosts = visit.hosts_file(folder, *self._file["services"])

    def command(self, name, instead=None):
        service, image, mounts = self._file["services"][name], self._image, [self._hosts]
        if name in _STAND_INS:
            program, uid, data, entrypoint = _STAND_INS[name]
            mounts.append((Path(shutil.which(program)).resolve().parents[1], "/opt/host", True))
            env = {"PATH": f"{self._base.env['PATH']}:/opt/host/bin"}
            image = replace(self._base, env=env, user=f"{uid}:{uid}", entrypoint=entrypoint)
            image.path(data).mkdir(exist_ok=True)
            os.chown(image.path(data), uid, uid)
            image.workdir = data
        for volume in service.get("volumes", []):
            source = self._folder / volume["source"]
            if volume["type"] == "volume" and not source.exists():
                # A new volume takes the owner and the mode of the image's folder.
                subprocess.run(["cp", "-a", image.path(volume["target"]), source], check=True)
            mounts.append((source, volume["target"], volume.get("read_only", False)))
        for target in service.get("tmpfs", []):
            (scratch := self._folder / f"{name}-tmpfs").mkdir(exist_ok=True)
            scratch.chmod(0o1777)
            mounts.append((scratch, target, False))
        for config in service.get("configs", []):
            file = self._folder / f"{config['source']}.config"
            file.write_text(self._file["configs"][config["source"]]["content"])
            mounts.append((file, config["target"], True))
        own = [*image.entrypoint, *(service.get("command") or image.cmd)]
        return image.command(
            instead or service.get("entrypoint") or own,
            service.get("environment", {}),
            mounts,
            groups=service.get("group_add", []),
            read_only=service.get("read_only", False),
        )

    def healthy(self, name):
        kind, *test = self._file["services"][name]["healthcheck"]["test"]
        command = self.command(name, ["sh", "-c", *test] if kind == "CMD-SHELL" else test)
        return subprocess.run(command, capture_output=True).returncode == 0

    def up(self, name, answers=None):
        log = self._folder / f"{name}.log"
        return running(self.command(name), log, answers or (lambda: self.healthy(name)))


def check(base, image, folder):
    stack, http = Stack(base, image, folder), visit.client("http://127.0.0.1:8000")
    with stack.up("redis"), stack.up("triagate") as (process, wait):
        case_id, figures = visit.first_life(http, process, wait, 75)
    with ExitStack() as services:
        for name in ("redis", "triagate"):
            services.enter_context(stack.up(name))
        for _ in range(2):  # as at every later `up`
            rendering.run(*stack.command("monitor-key"))
        prometheus = httpx.Client(base_url="http://127.0.0.1:9090", trust_env=False)
        services.enter_context(
            stack.up("prometheus", lambda: visit.answers(prometheus, "/-/ready"))
        )
        rules = prometheus.get("/api/v1/rules").json()["data"]["groups"]
        return [
            *figures,
            holds("New containers have the case and its image", visit.finds(http, case_id)),
            holds("Prometheus scrapes it with a monitor key", _scraped(prometheus)),
            holds("Prometheus has the alert rules", rules),
        ]


def _scraped(prometheus):
    for _ in range(60):
        reply = prometheus.get("/api/v1/query", params={"query": "triagate_review_queue_depth"})
        if [series["value"][1] for series in reply.json()["data"]["result"]] == ["1"]:
            return True
        time.sleep(1)
    return False
