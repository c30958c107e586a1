"""That speed was not bought with quality, and that the peer does the same job."""

import numpy as np

from loadtests.benchmark.figures import Check
from loadtests.peers import pictures
from triagate import inputs

_MOST_LOST = {"accuracy": 0.3, "acceptance": 1.0}  # in points
_SAMPLE = 100
_SAME_PICTURE = 0.01  # the peer rounds to 8 bits, and takes short cuts in scaling
_CONFIDENT = 0.8
_LEAST_AGREEMENT = 0.97  # the peer draws other masks


def quality(figures):
    tuned, exact = figures["tuned"], figures["exact"]
    return [
        Check(
            f"{key} {tuned[key]:.2f}%, against {exact[key]:.2f}% with --exact, on "
            f"{tuned['cases']:,} held-out cases",
            exact[key] - tuned[key] <= most,
        )
        for key, most in _MOST_LOST.items()
    ]


def same_tensors(workload):
    spec, worst = workload.spec.input, 0
    for body in _sample(workload):
        ours = inputs.prepare(inputs.decode(body, spec), spec).tensor
        theirs = pictures.tensor(body, spec.size[0], spec.channels)
        worst = max(worst, float(np.abs(ours - theirs).mean()) / 2)
    text = f"the peer's tensor of a file is off by at most {worst:.2%} of the range, on average"
    return Check(text, worst <= _SAME_PICTURE)


def same_answers(workload, triagate, peers):
    agreed = []
    for body in _sample(workload):
        label = _post(triagate, body)["prediction"]["label"]
        for peer in peers:
            theirs = _post(peer, body)["probabilities"]
            if max(theirs) >= _CONFIDENT:
                agreed.append(workload.spec.classes[np.argmax(theirs)] == label)
    text = f"Triagate gives {sum(agreed)} of a peer's {len(agreed)} confident answers"
    return Check(text, bool(agreed) and sum(agreed) >= _LEAST_AGREEMENT * len(agreed))


def _sample(workload):
    return [path.read_bytes() for path in sorted(workload.bodies.iterdir())[:_SAMPLE]]


def _post(server, body):
    return server.http.post("/predict", content=body).raise_for_status().json()
