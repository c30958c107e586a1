"""Types a page's commands as they are written, but for their ports."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, chdir
from itertools import groupby
from pathlib import Path
from string import Template

from typer.testing import CliRunner

from loadtests.servers import ADMIN_KEY, Triagate
from tests.docs.pages import is_run
from tests.support import need
from triagate.cli import app


class Terminal(ExitStack):
    """A user's folder and variables. The servers that it starts stop with it."""

    def __init__(self, folder, **variables):
        super().__init__()
        self.folder, self.ports = folder, {}
        self.variables = {"KEY": ADMIN_KEY, "ADMIN_KEY": ADMIN_KEY, **variables}
        need("curl")
        (folder / ".curlrc").write_text('silent\nshow-error\nfail-with-body\nwrite-out = "\\n"\n')

    def run(self, *commands, **variables):
        """What they print. Any that fails, or gets an HTTP error, fails the test."""
        variables, printed = self.variables | variables, ""
        wanted = filter(is_run, commands)
        for ours, group in groupby(wanted, lambda line: line.startswith("triagate ")):
            if ours:
                printed += "".join(self._triagate(line, variables) for line in group)
            else:
                printed += self._spawn("bash", "-ec", self.local("\n".join(group)), **variables)
        return printed

    def local(self, text):
        """A port that no server of ours stands for is an error, so nothing else is called."""
        return re.sub(r"(?<=127\.0\.0\.1:)\d+", lambda port: str(self.ports[port[0]]), text)

    def _triagate(self, line, variables):
        _, *words = shlex.split(Template(self.local(line)).substitute(variables))
        if words[0] == "serve":
            return self._serve(words[1:])
        with chdir(self.folder):  # in this process, which imports the libraries only once
            done = CliRunner().invoke(app, words, env=variables, catch_exceptions=False)
        assert done.exit_code == 0, f"{line}\n{done.output}"
        return done.output

    def _serve(self, words):
        words = [self.folder / word if (self.folder / word).exists() else word for word in words]
        server = Triagate(words, self.folder / "triagate-state", "--workers", 1)
        self.server = self.enter_context(server)
        self.ports["8000"] = server.port
        return server.log.read_text()

    def _spawn(self, *command, **variables):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        usual = {"PATH": path, "CURL_HOME": str(self.folder), "no_proxy": "127.0.0.1"}
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=os.environ | usual | variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{command[-1]}\n{done.stdout}\n{done.stderr}"
        return done.stdout
