"""Compiling one checkpoint: its weights as safetensors, and the fastest plan that is right.

Run one case and one pass at a time, the model is right by construction. Batching and vmap are each
kept only if they agree with that.
"""

import math
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from triagate.arrays import Floats
from triagate.errors import SetupError
from triagate.methods.layout import (
    TOO_WIDE_TO_BATCH,
    TRIAL_DRAWS,
    TRIAL_KEY,
    batch_layout,
    trial,
    trial_cases,
)
from triagate.methods.pytorch import checkpoint
from triagate.methods.pytorch.survey import Survey, last_layer, switch_on
from triagate.runtime.architectures import parse_architecture
from triagate.runtime.launches import UNLIMITED
from triagate.runtime.plan import Noise, Sampling, TorchPlan
from triagate.runtime.replay import agree
from triagate.runtime.torch_member import TorchMember
from triagate.spec import Spec


def compile_member(
    spec: Spec, number: int, files: Path, folder: Path, sampling: Sampling
) -> TorchPlan:
    file, name = spec.model.files[number], f"member{number}"
    arch = _bundled(spec.model.arch[number % len(spec.model.arch)], files, folder, name)
    model = checkpoint.chosen_architecture(arch, folder)
    checkpoint.load_weights(model, checkpoint.read_weights(files / file), file)
    checkpoint.save_weights(model, folder / f"{name}.safetensors")
    cases = trial_cases(spec)
    batch = torch.from_numpy(cases)

    def results(plan: TorchPlan, *cuts: list[Floats]) -> list[list[Floats]]:
        threads = torch.get_num_threads()
        member = TorchMember(plan, folder, TRIAL_KEY, TRIAL_DRAWS, "cpu", threads, limits=UNLIMITED)
        return [trial(member, cut) for cut in cuts]

    try:
        plain = _plain_plan(model, batch[:1], spec, sampling, arch, f"{name}.safetensors")
        expected, again = results(plain, [cases], [cases])
    except SetupError:
        raise
    except Exception as error:  # it may be the user's own code
        raise SetupError(
            f"{file} does not run on an input of shape {tuple(batch[:1].shape)}. "
            f"Check [input] in model.toml. torch says: {error}"
        ) from None
    _check(plain, file, repeats=agree(again, expected))

    if max(plain.trunk_width, plain.head_width) < TOO_WIDE_TO_BATCH:
        for vectorised in (True, False):
            with suppress(Exception):  # a wrong guess can fail in any way
                noise = _batched_noise(model, batch, plain)
                faster = {"noise": noise, "batched": True, "vectorised": vectorised}
                plan = plain.model_copy(update=faster)
                if all(
                    agree(got, expected) for got in results(plan, [cases], np.split(cases, [1]))
                ):
                    return plan
    return plain


def _bundled(text: str, files: Path, folder: Path, name: str) -> str:
    """The architecture, with the file that it is built from copied into the bundle."""
    arch = parse_architecture(text)
    if arch.file is None:
        return str(arch)
    if not (files / arch.file).is_file():
        raise SetupError(f"{files / arch.file} does not exist. arch is relative to model.toml.")
    copy = name + Path(arch.file).suffix
    shutil.copyfile(files / arch.file, folder / copy)
    return str(arch.with_file(copy))


def _plain_plan(
    model: nn.Module, case: Tensor, spec: Spec, sampling: Sampling, arch: str, weights: str
) -> TorchPlan:
    last = last_layer(model, case)
    modules = switch_on(model, case, sampling)
    rate = spec.uncertainty.insert_dropout if sampling == "dropout" else None
    survey = Survey(model, case, sampling == "dropout", last, rate)
    first = survey.sites[0].layers_before if survey.sites else survey.layers
    shape = list(survey.output.shape)
    return TorchPlan(
        runtime="torch",
        arch=arch,
        weights=weights,
        sampling=sampling,
        sampled_modules=modules,
        last_layer=last,
        insert_dropout=rate,
        noise=[
            Noise(kind=site.kind, outer=1, inner=site.shape.numel(), drop=site.drop)
            for site in survey.sites
        ],
        batched=False,
        vectorised=False,
        output_shape=shape[1:] if shape[:1] == [1] else shape,
        trunk_width=max([case.numel(), *survey.widths[:first]]),
        head_width=max([math.prod(shape), *survey.widths[first:]]),
        head_share=sum(survey.costs[first:]) / max(sum(survey.costs), 1),
    )


def _check(plan: TorchPlan, file: str, repeats: bool) -> None:
    if plan.insert_dropout and plan.last_layer is None:
        raise SetupError(f"{file} has no linear or convolutional layer for insert_dropout.")
    if plan.noise and plan.sampling == "none":
        raise SetupError(
            f"{file} draws random numbers in eval mode, so its answers would not repeat. "
            'Use method = "bayesian" or "mc_dropout".'
        )
    if not repeats:
        raise SetupError(
            f"{file} gives another answer each time. Its randomness can be fixed if it comes from "
            "dropout, rand, randn, bernoulli, normal_ or uniform_."
        )


def _batched_noise(model: nn.Module, batch: Tensor, plain: TorchPlan) -> list[Noise]:
    options = plain.sampling == "dropout", plain.last_layer, plain.insert_dropout
    two, three = (Survey(model, batch[:size], *options).sites for size in (2, 3))
    noises = []
    for noise, small, large in zip(plain.noise, two, three, strict=True):
        if small.shape == large.shape:
            noises.append(noise.model_copy(update={"shared": True}))
        else:
            layout = batch_layout(small.shape, large.shape)
            noises.append(noise.model_copy(update={"outer": layout.outer, "inner": layout.inner}))
    return noises
