"""Who races whom in each workload, and what each ratio must reach."""

import statistics

from loadtests.benchmark import checks
from loadtests.benchmark.figures import Outcome, Ratio
from loadtests.peers.server import Tuning

PEER, BORROWING, FASTAPI = "mosec", "mosec, Triagate's graph", "plain FastAPI"
TUNED, SQLITE = "Triagate", "Triagate, SQLite"
EXACT, FLOAT32 = "Triagate --exact", "Triagate, float32"
_STARTS = 5


def _batches(*sizes):
    return [Tuning(size, one_image=size == 1) for size in sizes]


# The ratios that each must reach and aims for, and the tunings that its peer tries.
_THROUGHPUT = {
    "dropout": (2, 5, [*_batches(1, 4, 8), Tuning(4), Tuning(16)]),
    "head-dropout": (2, 3, [*_batches(1, 4), Tuning(4)]),
    "ensemble": (4, 8, _batches(1, 4, 8, 16)),
    "full-size": (1.5, 2, [Tuning(1), Tuning(2), Tuning(4)]),
}


def throughput(arena):
    name, bundles = arena.workload.name, arena.bundles
    must, aim, candidates = _THROUGHPUT[name]
    tuning = arena.tune("peer", candidates)
    servers = {PEER: arena.peer("mosec", tuning), **_on_both_stores(arena)}
    if name != "full-size" and not arena.options.targets_only:
        servers[EXACT] = arena.triagate(bundles.exact)
        if bundles.precision != "float32":
            borrowed = (bundles.tuned, bundles.precision)
            best = arena.tune("borrowing", _batches(1, 4, 16), borrowed)
            servers[BORROWING] = arena.peer("mosec", best, borrowed)
            servers[FLOAT32] = arena.triagate(bundles.float32)
    results = arena.race(servers)
    results[PEER]["tuning"] = tuning._asdict()
    ratios = [_rate(name, results, TUNED, PEER, must, aim)]
    ratios += [_rate(f"{name}, SQLite", results, SQLITE, PEER)]
    if BORROWING in results:
        label = f"{name}, peer on the {bundles.precision} graph"
        ratios += [_rate(label, results, TUNED, BORROWING)]
    levers = {}
    if EXACT in results:
        exact, tuned = results[EXACT]["rate"], results[TUNED]["rate"]
        stopping = results.get(FLOAT32, results[TUNED])["rate"]
        levers = {"--exact": exact / results[PEER]["rate"], "stopping early": stopping / exact}
        levers |= {bundles.precision: tuned / stopping} if FLOAT32 in results else {}
    return Outcome(ratios, _checks(arena, servers), results, levers)


def overhead(arena):
    tuning = arena.tune("peer", _batches(1, 4, 8, 16))
    peers = {FASTAPI: arena.peer("fastapi", Tuning()), PEER: arena.peer("mosec", tuning)}
    results = arena.race(servers := peers | _on_both_stores(arena))
    results[PEER]["tuning"] = tuning._asdict()
    ratios = [
        _rate("overhead, against plain FastAPI", results, TUNED, FASTAPI, must=1),
        _rate("overhead, against mosec", results, TUNED, PEER, aim=1),
        _rate("overhead, SQLite, against plain FastAPI", results, SQLITE, FASTAPI),
    ]
    return Outcome(ratios, _checks(arena, servers), results)


def one_client(arena):
    """Latency, memory and start-up on `dropout`. The peer is quickest without batching."""
    starts = {PEER: [], TUNED: []}
    for _ in range(_STARTS):
        pair = {PEER: arena.peer("mosec", Tuning()), TUNED: arena.triagate(arena.bundles.tuned)}
        for name, server in pair.items():
            with server:
                starts[name].append(server.start_seconds)
    results = arena.race({PEER: arena.peer("mosec", Tuning()), **_on_both_stores(arena)}, 1)
    for name, seconds in starts.items():
        results[name]["start_seconds"] = statistics.median(seconds)

    def cost(label, key, unit, must=None, aim=None, ours=TUNED):
        values = results[ours][key], results[PEER][key]
        return Ratio(label, *values, unit, must, aim, at_most=True)

    ratios = [
        cost("dropout, one client", "median_ms", "ms", 0.7, 0.4),
        cost("dropout, one client, SQLite", "median_ms", "ms", ours=SQLITE),
        cost("dropout, memory of all processes", "memory_mb", "MB", 1.5, 1),
        cost("dropout, time to first answer", "start_seconds", "s", 1.5, 1),
    ]
    return Outcome(ratios, [], results)


def _on_both_stores(arena):
    tuned = arena.bundles.tuned
    return {TUNED: arena.triagate(tuned), SQLITE: arena.triagate(tuned, sqlite=True)}


def _rate(label, results, ours, theirs, must=None, aim=None):
    return Ratio(label, results[ours]["rate"], results[theirs]["rate"], "req/s", must, aim)


def _checks(arena, servers):
    peers = [servers[name] for name in (PEER, BORROWING, FASTAPI) if name in servers]
    return [
        *checks.quality(arena.bundles.quality),
        checks.same_tensors(arena.workload),
        checks.same_answers(arena.workload, servers[TUNED], peers),
    ]


# Each with its workload.
CONTESTS = {name: (throughput, name) for name in _THROUGHPUT} | {
    "overhead": (overhead, "overhead"),
    "one-client": (one_client, "dropout"),
}
