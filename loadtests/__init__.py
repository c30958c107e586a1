"""Benchmarks against hand-tuned peers. Everything runs on loopback, for a bounded time."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
