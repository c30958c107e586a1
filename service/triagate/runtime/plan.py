"""How a bundle describes its compiled model."""

from typing import Literal

from triagate.spec import Section

# What differs between a member's draws: nothing, its dropout, or its variational weights.
Sampling = Literal["none", "dropout", "weights"]


class Noise(Section):
    """One place where passes differ. Its tensor is `outer` x batch x `inner` in memory."""

    kind: Literal["keep", "uniform", "normal"]
    outer: int
    inner: int
    drop: float = 0.0  # the share of a "keep" mask that is false


class MemberPlan(Section):
    """One network. With no noise it is all trunk, and has no head."""

    trunk: str
    head: str | None
    noise: list[Noise]
    batched: bool  # False: the graph is only right for one case and one pass at a time
    output_shape: list[int]

    @property
    def varies(self) -> bool:
        """Whether its draws differ."""
        return bool(self.noise)
