"""What every peer does with a batch of files, whichever server it runs in."""

import itertools
import uuid

import numpy as np
import onnxruntime

from loadtests.peers import pictures


def entropy(probabilities):
    return -(probabilities * np.log(probabilities + 1e-30)).sum(axis=-1)


def float32_passes(graphs):
    """A function from cases' tensors to their logits: cases x passes x classes."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    sessions = [
        onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"]) for graph in graphs
    ]

    def run(tensors):
        outputs = [session.run(None, {"input": tensors})[0] for session in sessions]
        return np.hstack([each.reshape(len(tensors), -1, each.shape[-1]) for each in outputs])

    return run


def borrowed_passes(path, precision):
    """The same from a bundle's reduced-precision graph, with every pass on every case."""
    from pathlib import Path

    from triagate.bundle import open_bundle
    from triagate.runtime.loading import load_network
    from triagate.runtime.network import Passes

    manifest = open_bundle(Path(path)).manifest
    network = load_network(manifest.network, manifest.spec, Path(path), "cpu", 1, precision)
    return lambda tensors: np.hstack(list(Passes(network, tensors).advance(network.passes)))


class Classifier:
    def __init__(self, settings):
        self.shape = settings["side"], settings["channels"]
        self.one_image, self.review_every = settings["one_image"], settings["review_every"]
        self.numbers = itertools.count()
        borrowed = settings["borrowed"]
        self.run = borrowed_passes(*borrowed) if borrowed else float32_passes(settings["graphs"])

    def decide(self, files):
        tensors = np.array([pictures.tensor(file, *self.shape) for file in files])
        if self.one_image and len(files) > 1:
            logits = np.vstack([self.run(tensor[None]) for tensor in tensors])
        else:
            logits = self.run(tensors)
        passes = np.exp(logits - logits.max(axis=2, keepdims=True))
        passes /= passes.sum(axis=2, keepdims=True)
        means = passes.mean(axis=1)
        totals, aleatorics = entropy(means).tolist(), entropy(passes).mean(axis=1).tolist()
        return [
            {
                "case_id": uuid.uuid4().hex,
                "decision": "review" if self.doubts(mean) else "accept",
                "probabilities": mean,
                "uncertainty": {"aleatoric": aleatoric, "epistemic": total - aleatoric},
            }
            for mean, total, aleatoric in zip(means.tolist(), totals, aleatorics, strict=True)
        ]

    def doubts(self, probabilities):
        if self.review_every:
            return next(self.numbers) % self.review_every == 0
        return max(probabilities) < 0.8
