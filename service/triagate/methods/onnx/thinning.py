"""Choosing which convolutions to factorise, and how far, by what it does to the model's output."""

import bisect
from collections.abc import Callable, Sequence

import numpy as np
from onnx import NodeProto, numpy_helper

from triagate.arrays import Array, Floats
from triagate.methods.onnx.factors import Factors, Moments, factorise, is_separable, work
from triagate.methods.onnx.graph import Graph, attribute
from triagate.methods.onnx.ranges import channel_means, run_each
from triagate.runtime.replay import Feed

Finish = Callable[[list[Array]], Floats]  # from the graph's outputs to the model's, a row a case

_PLACES = 8192  # of a layer's input that are sampled
_PROBING_FEEDS = 24
_LEAST_WORK = 2**25  # multiplications a case; under it, a further launch costs what it saves
_LEAST_SAVING = 0.1  # of that work
# The share of the first layer's error that outlasts refitting. Nothing makes up for the last's.
_FIRST_LASTS = 1 / 6


class Thinning:
    """`layers` are the graph's with fixed weights, and `feeds` are sample launches."""

    def __init__(
        self,
        graph: Graph,
        outputs: Sequence[str],
        layers: list[NodeProto],
        feeds: Sequence[Feed],
        finish: Finish,
    ) -> None:
        self._graph, self._outputs, self._finish = graph, outputs, finish
        self._choices: list[tuple[Factors, Floats]] = []  # with the output's error at each rank
        self._work = 0.0
        layers = [node for node in layers if is_separable(node, self._weights(node))]
        if not layers:
            return
        moments = [Moments(self._weights(node)) for node in layers]
        gates = [self._gate(node.output[0]) for node in layers]
        reads = [node.input[0] for node in layers]
        names = list(dict.fromkeys([*reads, *gates, *outputs]))
        known: list[dict[str, Array]] = []
        answers, active = [], []
        for feed, arrays in zip(feeds, run_each(graph, names, feeds), strict=True):
            found = dict(zip(names, arrays, strict=True))
            for each, name in zip(moments, reads, strict=True):
                each.add(found[name], -(-_PLACES // len(feeds)))
            self._work = self._work or sum(
                map(work, layers, map(self._weights, layers), moments, strict=True)
            )
            if self._work < _LEAST_WORK:
                return
            active.append([channel_means(found[name] != 0, 1) for name in gates])
            answers.append(finish([found[name] for name in outputs]))
            if len(known) < _PROBING_FEEDS:
                known.append({**feed, **{name: found[name] for name in reads}})
        self._feeds = feeds[:_PROBING_FEEDS]
        self._answers = np.concatenate(answers[:_PROBING_FEEDS])
        self._spread = float(np.concatenate(answers).var(axis=0).mean())
        if not self._spread > 0:
            return
        for node, each, gate, *shares in zip(layers, moments, gates, *active, strict=True):
            heeded = np.mean(shares, axis=0) * self._read_by_next(gate)
            factors = factorise(node, self._weights(node), each, heeded)
            if len(factors.ranks):
                self._choices.append((factors, self._errors(factors, known)))

    def within(self, error: float) -> Graph | None:
        """The least work whose outputs move by `error` of their spread between cases, at most.

        None if that saves little. Layers' errors partly add up, so the whole is measured.
        """
        prices = np.geomspace(1e-5, 10, 128) / max(self._work, 1)

        def too_far(price: float) -> bool:
            return not self._error(self._thinned(self._picks(price)), self._feeds) <= error**2

        if not self._choices:
            return None
        affordable = bisect.bisect(prices, False, key=too_far)
        picks = self._picks(prices[affordable - 1]) if affordable else []
        saved = sum(factors.savings[turn] for factors, turn in picks)
        return self._thinned(picks) if saved > _LEAST_SAVING * self._work else None

    def _picks(self, price: float) -> list[tuple[Factors, int]]:
        """Each layer's best rank, if a multiplication is worth `price` in squared error."""
        lasting = np.geomspace(_FIRST_LASTS, 1, len(self._choices))
        return [
            (factors, turn)
            for (factors, errors), share in zip(self._choices, lasting, strict=True)
            if (gains := price * factors.savings - share * errors)[turn := int(gains.argmax())] > 0
        ]

    def _thinned(self, picks: list[tuple[Factors, int]]) -> Graph:
        graph = self._graph.copy()
        for factors, turn in picks:
            factors.apply(graph, int(factors.ranks[turn]))
        return graph

    def _errors(self, factors: Factors, known: list[dict[str, Array]]) -> Floats:
        """The mean square at each rank, in proportion to what one rank is seen to cause."""
        rank = int(factors.ranks[len(factors.ranks) // 3])
        rank = max(1, min(rank, int((factors.lost > 1e-4).sum()) - 1))  # well above float32's noise
        graph = self._graph.copy()
        changed = graph.downstream(factors.layer.output, self._outputs)
        factors.apply(graph, rank)
        feeds = [{name: feed[name] for name in feed if name not in changed} for feed in known]
        seen = self._error(graph, feeds)
        return np.asarray(seen * factors.lost[factors.ranks] / (factors.lost[rank] or 1))

    def _error(self, graph: Graph, feeds: Sequence[Feed]) -> float:
        """The mean square, less the shift and the shrinking that refitting will undo."""
        moved = np.concatenate([*map(self._finish, run_each(graph, self._outputs, feeds))])
        moved, answers = (each - each.mean(axis=0) for each in (moved, self._answers))
        gain = (moved * answers).sum() / (np.square(moved).sum() or 1)
        return float(np.square(gain * moved - answers).mean() / self._spread)

    def _gate(self, name: str) -> str:
        """The ReLU's output that follows, past a residual sum: where it is 0, no error matters."""
        reader = self._graph.lone_reader(name, self._outputs)
        if reader and reader.op_type == "Add":
            reader = self._graph.lone_reader(reader.output[0], self._outputs)
        return reader.output[0] if reader and reader.op_type in ("Relu", "Clip") else name

    def _read_by_next(self, name: str) -> Floats | float:
        """The square of the weights on each channel, if only a convolution reads them."""
        reader = self._graph.lone_reader(name, self._outputs)
        plain = reader and reader.op_type == "Conv" and attribute(reader, "group", 1) == 1
        if reader and plain and reader.input[1] in self._graph.constants:
            return channel_means(np.square(self._weights(reader)), 1)
        return 1.0

    def _weights(self, layer: NodeProto) -> Floats:
        return numpy_helper.to_array(self._graph.constants[layer.input[1]])
