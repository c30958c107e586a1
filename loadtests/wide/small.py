"""Every method and task on small inputs, through every way in."""

from functools import partial

from loadtests.wide import measure
from loadtests.wide.models import PAIRS, Model
from loadtests.wide.ways import Service
from tests.hospital.studies import image, new_uid
from tests.support import encode
from triagate.library import build, evaluate, predict

CASES = 600


def run(timings, work, quick):
    timings.note("triagate --help", "", measure.command, "--help")
    pairs = PAIRS[::7] if quick else PAIRS
    models = [Model(work / f"{task}-{method}", task, method) for task, method in pairs]
    for model in models:
        # In this process, so that start-up, which the other groups time, does not hide the work.
        data, new = model.data(CASES, 0), model.data(CASES, 1)
        for name, action in {
            "build": partial(build, model.toml, data, model.bundle),
            "predict": partial(list, predict(model.bundle, new)),
            "evaluate": partial(evaluate, model.bundle, data=new, damage=20),
        }.items():
            timings.note(f"{name}: {model.name}", f"{CASES} cases", measure.call, action)
    with Service(models, work) as service:
        for model in models:
            (pixels,), _ = model.cases(1, 2)
            ways = service.ways(model, [image(pixels, new_uid())], picture=encode(pixels))
            for way, send in ways.items():
                repeats = 3 if quick or "C-STORE" in way or "batch" in way else 25
                timings.note(f"{way}: {model.name}", "16 px", measure.call, send, service, repeats)
