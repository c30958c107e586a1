"""Every method and task, as a user meets them: train, build, serve, and score over HTTP.

python -m loadtests.quality --data DATA --work FOLDER [--only blood retina/laplace]

DATA holds the public sets named below. Models and bundles already in FOLDER are used again.
Prints a Markdown table, and exits with 1 if a target is missed.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from loadtests import scoring
from loadtests.servers import Triagate
from triagate.spec import Spec, read_spec
from triagate.training.model_toml import render
from triagate.training.recipe import merged

TURNS = ["hflip", "vflip", "rot180", "rot90", "rot270", "rot90&hflip", "rot90&vflip"]
SHIFTS = ["shift:1,0", "shift:-1,0", "shift:0,1", "shift:0,-1"]


@dataclass(frozen=True)
class Study:
    score: object
    options: str  # of `triagate train`
    trained: list[str]  # the methods that need a network of their own
    augmentations: list[str] = field(default_factory=list)
    plain: tuple[str, ...] = ()  # those that serve the ensemble's first member


PLAIN = ("softmax", "tta", "laplace")
STUDIES = {
    "blood": Study(
        scoring.blood,
        "--epochs 12 --symmetry all",
        ["ensemble", "mc_dropout", "bayesian", "evidential"],
        TURNS,
        PLAIN,
    ),
    "pneumonia": Study(
        scoring.pneumonia,
        '--epochs 15 --set classes=["normal","pneumonia"]',
        ["ensemble", "mc_dropout"],
        SHIFTS,
        PLAIN,
    ),
    "retina": Study(
        scoring.retina,
        "--epochs 15 --symmetry mirror --set policy.tolerance=1.5 --set policy.max_error=0.2 "
        "--set policy.coverage=0.9",
        ["ensemble", "mc_dropout", "bayesian", "evidential", "quantiles"],
        ["hflip"],
        PLAIN,
    ),
    "fetal_head": Study(
        scoring.fetal_head,
        '--epochs 20 --members 2 --symmetry all --set classes=["background","head"] '
        "--set policy.max_error=0.1 --set policy.min_dice=0.93",
        ["ensemble", "mc_dropout"],
        ["hflip", "vflip", "rot180"],
        ("softmax", "tta"),
    ),
    "hippocampus": Study(
        scoring.hippocampus,
        '--epochs 40 --members 2 --hold-out 0 --set classes=["background","anterior","posterior"]',
        ["ensemble"],
    ),
    "adult_xray": Study(
        scoring.adult_xray,
        "--epochs 10 --set data.join=row --set data.label_column=findings",
        ["mc_dropout"],
    ),
}


def triagate(*arguments):
    command = [sys.executable, "-m", "triagate", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=sys.stderr)


def source(name, part, data, work):
    """The --data and --split of one of train, val and test."""
    if name == "adult_xray":  # `train` holds patients out of it, and `build` finds them
        return [data / "adult_xray.csv"]
    if name != "hippocampus":
        return [data / f"{name}.npz", "--split", part]
    folder = work / f"hippocampus-{part}"
    chosen = {"train": slice(18), "val": slice(18, 24), "test": slice(24, None)}[part]
    for kind in ("images", "labels") if not folder.exists() else ():
        (folder / kind).mkdir(parents=True)
        for file in sorted((data / name / kind).iterdir())[chosen]:
            (folder / kind / file.name).symlink_to(file)
    return [folder]


def model_toml(name, method, data, work):
    study = STUDIES[name]
    network = method if method in study.trained else "ensemble"
    folder = work / "models" / f"{name}-{network}"
    if not folder.exists():
        how = ["--method", network]
        if network == "quantiles":
            how = ["--method", "softmax", "--set", "model.output=quantiles"]
        cases = source(name, "train", data, work)
        triagate("train", "--data", *cases, "--out", folder, *how, *study.options.split())
    if network == method:
        return folder / "model.toml"
    augmentations = {"augmentations": study.augmentations} if method == "tta" else {}
    edits = {
        "model": {"files": ["member0.onnx"]},
        "uncertainty": {"method": method} | augmentations,
    }
    settings = read_spec(folder / "model.toml").model_dump(exclude_unset=True)
    (folder / f"{method}.toml").write_text(render(Spec.model_validate(merged(settings, edits))))
    return folder / f"{method}.toml"


def measure(name, method, data, work):
    toml, bundle = model_toml(name, method, data, work), work / "bundles" / f"{name}-{method}"
    if not bundle.exists():
        triagate("build", toml, "--data", *source(name, "val", data, work), "--out", bundle)
    replies, seconds = [], []
    with tempfile.TemporaryDirectory() as folder, Triagate([bundle], Path(folder, "s")) as server:

        def send(content):
            began = time.perf_counter()
            replies.append(server.http.post("/predict", content=content).raise_for_status().json())
            seconds.append(time.perf_counter() - began)
            return replies[-1]

        test = source(name, "test", data, work)[0]
        score = STUDIES[name].score(test, send, server.http, read_spec(toml))
    accepted = scoring.accepted(replies)
    judged = score.wrong is not None and accepted.any()
    cells = [
        name,
        method,
        score.quality,
        f"{accepted.mean():.1%}" if score.wrong is not None else "",
        f"{score.wrong[accepted].mean():.1%}" if judged else "",
        f"{np.mean([reply['passes'] for reply in replies]):.1f}",
        f"{1000 * statistics.median(seconds):.1f}",
    ]
    return cells, score.targets


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder of data sets")
    parser.add_argument("--work", type=Path, required=True, help="keeps models and bundles")
    parser.add_argument("--only", nargs="+", default=STUDIES, metavar="DATA[/METHOD]")
    parser.add_argument("--train-only", action="store_true", help="build and score nothing")
    arguments = parser.parse_args()
    data, work = arguments.data.resolve(), arguments.work.resolve()
    every = [(name, each) for name, study in STUDIES.items() for each in study.trained]
    every += [(name, each) for name, study in STUDIES.items() for each in study.plain]
    runs = [run for only in arguments.only for run in every if only in (run[0], "/".join(run))]
    if not runs:
        parser.error(f"--only takes some of {', '.join(STUDIES)}")
    for name, method in runs:
        model_toml(name, method, data, work)
    if arguments.train_only:
        return

    print("| Data | Method | Quality | Accepted | Error among accepted | Passes | ms a case |")
    print("|---|---|---|---|---|---|---|")
    outcomes = {}
    for name, method in runs:
        cells, targets = measure(name, method, data, work)
        print(f"| {' | '.join(cells)} |", flush=True)
        for target, met in targets.items():
            outcomes.setdefault((name, target), {})[method] = met
    missed = [
        f"Missed on {name}: {target} ({', '.join(method for method in met if not met[method])})"
        for (name, target), met in outcomes.items()
        if not (any if target == scoring.PUBLISHED_AUC else all)(met.values())
    ]
    sys.exit("\n".join(missed) or None)


if __name__ == "__main__":
    main()
