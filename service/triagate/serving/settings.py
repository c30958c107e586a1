"""The options of `triagate serve`, and their defaults."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from triagate.runtime.device import Device


@dataclass(frozen=True)
class Settings:
    bundles: Sequence[Path]
    host: str = "127.0.0.1"
    port: int = 8000
    state: Path = Path("triagate-state")
    redis_url: str | None = field(default=None, repr=False)
    blobs: str | None = None
    device: Device = "auto"
    workers: int | None = None
    lease_seconds: float = 900
    max_upload_mib: int = 512
    site: Path | None = None
    second_reads: bool = True
    false_alarm_cases: int = 100_000
    drift_audit_rate: float = 0.25
    max_waiting: int = 4096
    max_wait_seconds: float = 10
    rate_limit: float | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    drain_seconds: float = 60
    keep_images_days: float | None = None
    keep_cases_days: float | None = None
    # Not a command-line option, which any user of the machine could read.
    admin_key: str | None = field(
        default_factory=lambda: os.environ.get("TRIAGATE_ADMIN_KEY", "").strip(), repr=False
    )
