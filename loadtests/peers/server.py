"""A peer as a running process."""

import sys

from loadtests.servers import HttpServer


class Peer(HttpServer):
    def __init__(self, module, folder, environment, example):
        self.example = example
        command = [sys.executable, "-m", f"loadtests.peers.{module}", "--address", "127.0.0.1"]
        super().__init__([*command, "--log-level", "error"], folder, environment)

    def answers(self):
        return self.http.post("/predict", content=self.example).is_success
