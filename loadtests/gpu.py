"""Check a GPU's results against the CPU's, and time it against eager torch on a repeated batch.

python -m loadtests.gpu
python -m loadtests.gpu --device cpu --runtime torch --workload dropout

Every case gets every pass, so the weights can be random, and the gain from stopping early is not
counted. Exits with 1 if a result differs, or if a GPU misses the speed target.
"""

import argparse
import importlib.util
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

from triagate.errors import TriagateError
from triagate.methods import compile_network
from triagate.methods.pytorch.checkpoint import chosen_architecture
from triagate.runtime.device import core_count
from triagate.runtime.loading import load_network
from triagate.runtime.network import Passes
from triagate.runtime.torch_buffers import choose_device
from triagate.spec import Spec

TARGET = 3.0
TOLERANCES = {"float32": 1e-4, "float16": 2e-2}  # of the largest output
CLASSES, PASSES, ROUNDS = 8, 20, 3
# The architecture, how many members, the input's side, and the method.
WORKLOADS = {
    "dropout": ("loadtests.gpu:cnn", 1, 28, "mc_dropout"),
    "ensemble": (f"torchvision:resnet18(num_classes={CLASSES})", 5, 64, "ensemble"),
}


def cnn():
    layers = []
    for channels, width in ((3, 32), (32, 64), (64, 128)):
        block = [nn.Conv2d(channels, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()]
        layers += [*block, nn.MaxPool2d(2), nn.Dropout(0.1)]
    head = [nn.Flatten(), nn.Linear(128 * 3 * 3, 128), nn.ReLU(), nn.Linear(128, CLASSES)]
    return nn.Sequential(*layers, *head)


def compiled(workload, runtime, models, folder):
    arch, _, side, method = WORKLOADS[workload]
    files = [f"{number}.{runtime}" for number in range(len(models))]
    for model, file in zip(models, files, strict=True):
        if runtime == "torch":
            torch.save(model.state_dict(), folder / file)
        else:
            from triagate.onboarding.export import export_onnx

            export_onnx(model, torch.zeros(1, 3, side, side), folder / file, keep_dropout=True)
    spec = Spec(
        name=workload,
        task="classification",
        classes=[str(number) for number in range(CLASSES)],
        model={"files": files, "output": "logits", "runtime": runtime}
        | ({"arch": arch} if runtime == "torch" else {}),
        input={"kind": "image", "size": [side, side], "channels": 3},
        uncertainty={"method": method} | ({"passes": PASSES} if method == "mc_dropout" else {}),
        data={"held_out": True},
    )
    return compile_network(spec, folder, folder), spec


def all_passes(network, cases):
    return np.concatenate(list(Passes(network, cases).advance(network.passes)), axis=1)


def eager(models, cases, device):
    """As a user would write it, with torch's own default of TF32 convolutions."""
    repeats = PASSES if len(models) == 1 else 1
    torch.backends.cudnn.allow_tf32 = True
    with torch.inference_mode():
        batch = torch.from_numpy(cases).to(device).repeat_interleave(repeats, 0)
        outputs = torch.stack([model(batch) for model in models]).cpu()
    torch.backends.cudnn.allow_tf32 = False
    return outputs


def rate(run, count, seconds):
    """Cases a second. Each run ends with its results on the host, so none is still in flight."""
    run()
    runs, start = 0, time.perf_counter()
    while not runs or time.perf_counter() - start < seconds:
        run()
        runs += 1
    return runs * count / (time.perf_counter() - start)


def difference(network, cases, expected):
    """The largest, over batches of several sizes, so that each padded shape is checked."""
    sizes = sorted({min(size, len(cases)) for size in (1, 3, 9, len(cases))})
    gaps = [np.abs(all_passes(network, cases[-size:]) - expected[-size:]).max() for size in sizes]
    return float(np.max(gaps) / np.abs(expected).max())


def measure(workload, runtime, options, folder):
    """Prints a row for each precision and batch size. Returns what failed."""
    arch, members, side, _ = WORKLOADS[workload]
    torch.manual_seed(0)
    models = [chosen_architecture(arch, folder) for _ in range(members)]
    plan, spec = compiled(workload, runtime, models, folder)
    for module in (module for model in models for module in model.to(options.device).modules()):
        module.training = isinstance(module, nn.Dropout)
    cases = np.random.default_rng(0).normal(size=(max(options.batch), 3, side, side))
    cases = cases.astype(np.float32)
    expected = all_passes(load_network(plan, spec, folder, "cpu", core_count()), cases)

    failures, best = [], dict.fromkeys(options.batch, 0.0)
    for precision, tolerance in TOLERANCES.items():
        network = load_network(plan, spec, folder, options.device, core_count(), precision)
        if not (gap := difference(network, cases, expected)) <= tolerance:
            failures.append(f"{workload} on {runtime} in {precision} differs from the CPU")
        for size in options.batch:
            runs = [
                lambda network=network, size=size: all_passes(network, cases[:size]),
                lambda size=size: eager(models, cases[:size], options.device),
            ]
            rounds = [[rate(run, size, options.seconds) for run in runs] for _ in range(ROUNDS)]
            ours, theirs = (statistics.median(rates) for rates in zip(*rounds, strict=True))
            best[size] = max(best[size], ours / theirs)
            print(
                f"{workload:9} {runtime:8} {precision:10} {gap:10.1e} {size:6} {ours:10.0f}"
                f" {theirs:10.0f} {ours / theirs:6.2f}x",
                flush=True,
            )
    if options.device == "cuda":
        missed = [size for size, ratio in best.items() if ratio < TARGET]
        failures += [f"{workload} on {runtime} misses {TARGET}x at batch {size}" for size in missed]
    return failures


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--runtime", choices=["onnx", "torch"], help="default: all that are here")
    parser.add_argument("--workload", choices=WORKLOADS, help="default: both")
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--seconds", type=float, default=1.0, help="of each timing")
    options = parser.parse_args()
    has_onnx = all(map(importlib.util.find_spec, ("onnxruntime", "onnxscript")))
    runtimes = [options.runtime] if options.runtime else ["torch", *["onnx"] * has_onnx]

    on_gpu = choose_device(options.device) == "cuda"
    print(torch.cuda.get_device_name() if on_gpu else f"CPU, {core_count()} cores: no target")
    print("workload  runtime  precision  difference  batch    cases/s      eager   ratio")
    failures = []
    for workload in [options.workload] if options.workload else WORKLOADS:
        for runtime in runtimes:
            with tempfile.TemporaryDirectory() as folder:
                failures += measure(workload, runtime, options, Path(folder))
    print("\n".join(failures) or "All results agree with float32 on the CPU.")
    sys.exit(bool(failures))


if __name__ == "__main__":
    try:
        main()
    except TriagateError as error:
        sys.exit(f"Error: {error}")
