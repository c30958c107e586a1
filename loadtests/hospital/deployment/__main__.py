"""Build the Dockerfile's image, and start it as the compose file and the chart would.

Needs root on Linux, for mounts and a second user. Exits with 1 if a check fails.
"""

import argparse
import ctypes
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from loadtests.hospital.deployment import release, stack
from loadtests.hospital.deployment.image import Builder, bare_debian
from loadtests.hospital.figures import Figure, holds, report
from loadtests.servers import ROOT

_NEW_NETWORK = 0x40000000


def main():
    parser = argparse.ArgumentParser("python -m loadtests.hospital.deployment", description=__doc__)
    parser.add_argument("--gpu", action="store_true", help="also build the target gpu (3 GB)")
    parser.add_argument(
        "--base", type=Path, help="a folder that keeps the bare Debian between runs"
    )
    options = parser.parse_args()
    if os.geteuid():
        parser.error("run this as root")
    with tempfile.TemporaryDirectory(prefix="triagate-deployment-") as name:
        folder = Path(name)
        for part in ("images", "compose", "chart"):
            (folder / part).mkdir()
        base = bare_debian(options.base or folder / "base")
        builder = Builder(base, folder / "images")
        images = {name: builder.build(name) for name in ["cpu", "gpu"][: 1 + options.gpu]}
        _leave_network()
        return report(
            {
                "Dockerfile": [figure for each in images.items() for figure in _describe(*each)],
                "Compose": stack.check(base, images["cpu"], folder / "compose"),
                "Chart": release.check(images["cpu"], folder / "chart"),
            }
        )


def _leave_network():
    """From here on there is only a private loopback, so the files' own addresses and ports do."""
    if ctypes.CDLL(None).unshare(_NEW_NETWORK):
        raise OSError("Cannot make a network namespace.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def _describe(name, image):
    size = sum(file.lstat().st_size for file in image.root.rglob("*"))
    figures = [Figure(f"Target {name} installs", f"{size / 1e9:.1f} GB")]
    if name == "gpu":
        arguments = [*image.entrypoint, *image.cmd, "/bundles/chest-xray/bundle"]
        command = image.command(arguments, mounts=[(ROOT / "models", "/bundles", True)])
        ended = subprocess.run(command, capture_output=True, text=True, timeout=300)
        refused = ended.returncode and "CUDA" in ended.stderr
        figures.append(holds("  given no GPU, it says so and does not start", refused))
    return figures


if __name__ == "__main__":
    sys.exit(main())
