"""Making a torch model ready to build: exported to ONNX, or left to torch."""

import os
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from triagate.errors import SetupError
from triagate.methods.onnx.randomness import random_sites
from triagate.methods.onnx.reading import read_model
from triagate.methods.pytorch import checkpoint
from triagate.methods.pytorch.survey import Survey, switch_on
from triagate.onboarding.checkpoints import open_checkpoint
from triagate.onboarding.export import export_onnx
from triagate.onboarding.facts import Choices, Facts, settle_input
from triagate.onboarding.hub import open_hub_model
from triagate.runtime.architectures import LIBRARIES, parse_architecture


def prepare_torch_model(source: str, choices: Choices, stem: Path, out: Path) -> Facts:
    """New files are named after `stem`, in a folder whose contents will move to `out`."""
    path, config = Path(source), stem.with_name(f"{stem.name}.config.json")
    if path.is_file():
        model, facts = open_checkpoint(path, choices, out)
    elif choices.arch:
        raise SetupError(f"--arch goes with a checkpoint, and {source} is not a file.")
    else:
        model, facts = open_hub_model(source, config)
    if parse_architecture(facts.arch).source in LIBRARIES:
        facts.output, facts.output_note = "logits", "The architecture ends in a linear layer."

    shape = settle_input(facts, choices).shape
    example = torch.randn((2, *shape), generator=torch.Generator().manual_seed(0))
    try:
        facts.output_shape = list(Survey(model.eval(), example).output.shape[1:])
    except Exception as error:  # it may be the user's own code
        raise SetupError(
            f"{source} does not run on an input of shape {tuple(example.shape)}. Check --size and "
            f"--channels. torch says: {error}"
        ) from None
    sampled = choices.method in (None, "mc_dropout", "bayesian")
    switch_on(model, example, "dropout" if sampled else "none")
    facts.noise = {site.kind for site in Survey(model, example).sites}

    if choices.runtime == "onnx":
        config.unlink(missing_ok=True)
        facts.file = f"{stem.name}.onnx"
        _export(model, example, stem.with_name(facts.file), sampled, source)
    elif path.is_file():
        facts.file = os.path.relpath(path, out)
    else:
        facts.file = f"{stem.name}.safetensors"
        checkpoint.save_weights(model, stem.with_name(facts.file))
    return facts


def _export(model: nn.Module, example: Tensor, path: Path, sampled: bool, source: str) -> None:
    instead = "Add --runtime torch, to serve it without ONNX."
    try:
        export_onnx(model, example, path, keep_dropout=sampled)
        exported = read_model(path, tuple(example.shape[1:]), None)
        if random_sites(exported.graph, exported.output, "weights", path.name):
            return  # with its noise left on, there is nothing to compare
        case = example[1:]  # the exporter saw only the other
        got = exported.graph.evaluate([exported.output], {"input": case.numpy()})[exported.output]
    except SetupError:
        raise
    except Exception as error:  # the exporter's errors run to pages, and the cause comes first
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise SetupError(f"{source} cannot be exported ({cause}). {instead}") from None
    expected = Survey(model, case, dropout=False).output.numpy()
    if got.shape != expected.shape or np.abs(got - expected).max() > 1e-3 * np.abs(expected).max():
        raise SetupError(f"Exported to ONNX, {source} gives other answers than in torch. {instead}")
