"""Many classes, many cases and many large images, through `build`, `predict` and `evaluate`."""

from functools import partial

from PIL import Image

from loadtests.wide import measure
from loadtests.wide.browser import DRAWN, chromium
from loadtests.wide.models import Model
from loadtests.wide.ways import Service
from tests.hospital.studies import image, new_uid
from tests.support import encode, strange_case


def classes(timings, work, quick):
    cases = 200 if quick else 3000
    for task, counts in (("classification", (100, 1000)), ("multilabel", (10, 100))):
        for count in counts:
            count //= 10 if quick else 1
            model, size = Model(work / f"{task}-{count}", task, classes=count), f"{count:,} classes"
            data, new = model.data(cases, 0), model.data(cases, 1)
            _commands(timings, f"{task}, {cases:,} cases", size, model, data, new)
            with Service([model], model.folder) as service, chromium() as load:
                pixels = strange_case()
                ways = service.ways(model, [image(pixels, new_uid())], picture=encode(pixels))
                for way, send in ways.items():
                    timings.note(f"{way}: {task}", size, measure.call, send, service, 5)
                for name, action in {
                    "/metrics": partial(service.get, "/metrics"),
                    "/monitoring": partial(service.get, "/monitoring"),
                    "review page, until drawn": partial(load, service, "review", DRAWN),
                }.items():
                    timings.note(f"{name}: {task}", size, measure.call, action, service, 3)


def cases(timings, work, quick):
    for count in (100, 1000) if quick else (10_000, 100_000):
        model = Model(work / f"cases-{count}", classes=10)
        data, new = model.data(count, 0), model.data(count, 1)
        _commands(timings, "10 classes", f"{count:,} cases", model, data, new)


def images(timings, work, quick):
    """The model takes them shrunk, so memory that grows here is held by the data set."""
    side = 100 if quick else 1000
    for count in (10, 100) if quick else (40, 400):
        model = Model(work / f"images-{count}")
        for seed in (0, 1):
            for number, (pixels, label) in enumerate(zip(*model.cases(count, seed), strict=True)):
                (folder := model.folder / f"{seed}/class {label}").mkdir(
                    parents=True, exist_ok=True
                )
                Image.fromarray(pixels).resize((side, side)).save(folder / f"{number}.jpg")
        folders = model.folder / "0", model.folder / "1"
        _commands(
            timings, f"JPEGs of {side:,} px", f"{count} files", model, *folders, "--damage", 4
        )


def _commands(timings, name, size, model, data, new, *options):
    report = "--report", model.folder / "report.html"
    for command, *arguments in (
        ("build", model.toml, "--data", data, "--out", model.bundle),
        ("predict", model.bundle, new),
        ("evaluate", model.bundle, "--data", new, *report, *options),
    ):
        timings.note(f"{command}: {name}", size, measure.command, command, *arguments)
