import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager

import numpy as np

from tests.support import ROOT, need, real_data
from triagate.demo import holdout


@contextmanager
def demo(*arguments, **options):
    command = [sys.executable, "-m", "triagate", "demo", "--port", "0", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            output = ""
            while "/reviews/claim" not in output and (line := process.stdout.readline()):
                output += line
            yield output
        finally:
            process.terminate()
    assert process.returncode == 0


def test_the_demo_runs_from_a_wheel_without_torch_or_redis(tmp_path):
    need("curl")
    hatchling = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(hatchling, cwd=ROOT, check=True)
    subprocess.run(
        [sys.executable, "-m", "zipfile", "-e", *tmp_path.glob("*.whl"), tmp_path], check=True
    )
    for name in ("torch", "redis"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    with demo(cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}) as output:
        assert output.count("slice: review (unfamiliar_input)") == 2
        assert int(re.search(r"80 held-out biopsies: (\d+) accepted", output)[1]) > 60
        assert "Readers are simulated" in output
        assert "audits: PAUSED" in output
        _, predicted, claimed = (
            json.loads(subprocess.check_output(line, shell=True) or "null")
            for line in re.findall(r"curl .*", output)
        )
        assert predicted["decision"] == "accept"
        assert claimed["lease"]


def test_the_demo_replays_real_xrays():
    with demo("--data", real_data("pneumonia.npz")) as output:
        assert int(re.search(r"500 held-out X-rays: (\d+) accepted", output)[1]) > 400
        assert "audits: PAUSED" in output.partition("test split")[2]


def test_the_xray_holdout_ignores_row_order_and_shares_no_image():
    images = np.load(real_data("pneumonia.npz"))["train_images"]
    parts = [
        [
            {image.tobytes() for image in order[rows]}
            for rows in vars(holdout.chest_xray(order)).values()
        ]
        for order in (images, images[::-1])
    ]
    train, build, shown = parts[0]
    assert parts[0] == parts[1]
    assert (len(build), len(shown)) == (1500, 500)
    assert not (train & build)
    assert not (train & shown)
    assert not (build & shown)
