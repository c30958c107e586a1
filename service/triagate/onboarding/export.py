"""Exporting a torch model to ONNX with its randomness kept."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from triagate.methods.pytorch.survey import switch_on
from triagate.runtime.torch_calls import PlainDropout, main_output


class _Exported(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Tensor) -> Tensor:
        with PlainDropout():
            return main_output(self.model(batch))


def export_onnx(model: nn.Module, example: Tensor, path: Path, keep_dropout: bool) -> None:
    """`example` is a batch of any size. BatchNorm is frozen, and the model is left in eval mode."""
    wrapped = _Exported(model).eval()
    batch = torch.cat([example[:1]] * 2).contiguous()  # the exporter takes a size of 1 as fixed
    switch_on(model, batch, "dropout" if keep_dropout else "none")
    try:
        with _quiet():
            program = torch.onnx.export(
                wrapped,
                (batch,),
                input_names=["input"],
                output_names=["output"],
                dynamic_shapes=({0: "batch"},),
                verbose=False,
            )
    finally:
        model.eval()
    assert program is not None
    proto = program.model_proto
    # The exporter's notes are stack traces, with the paths of this machine.
    graph = proto.graph
    for item in [graph, *graph.node, *graph.value_info, *graph.input, *graph.initializer]:
        del item.metadata_props[:]
    onnx.save(proto, path)


@contextmanager
def _quiet() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
