"""How a bundle describes its compiled model."""

from typing import Literal

from triagate.spec import Section

# What differs between a member's draws: nothing, its dropout, or its variational weights.
Sampling = Literal["none", "dropout", "weights"]
NoiseKind = Literal["keep", "uniform", "normal"]


class Noise(Section):
    """One place where passes differ. Its tensor is `outer` x batch x `inner` in memory."""

    kind: NoiseKind
    outer: int
    inner: int
    drop: float = 0.0  # the share of a "keep" mask that is false
    shared: bool = False  # it has no batch axis, as the noise on a layer's weights


class _Plan(Section):
    noise: list[Noise]  # in the order in which the model draws it
    batched: bool  # False: the model is only right for one case and one pass at a time
    output_shape: list[int]
    # The values in the largest tensor of one case, and of one pass. They bound a launch's memory.
    trunk_width: int = 1
    head_width: int = 1

    @property
    def varies(self) -> bool:
        """Whether its draws differ."""
        return bool(self.noise)


class OnnxPlan(_Plan):
    """With no noise it is all trunk, and has no head."""

    runtime: Literal["onnx"] = "onnx"
    trunk: str
    head: str | None


class TorchPlan(_Plan):
    runtime: Literal["torch"]
    arch: str
    weights: str
    sampling: Sampling
    sampled_modules: list[str]  # those that run in training mode
    last_layer: int | None  # counted among the calls of layers with weights
    insert_dropout: float | None
    head_share: float  # of a pass's arithmetic
    vectorised: bool  # whether vmap can run several draws at once


MemberPlan = OnnxPlan | TorchPlan
