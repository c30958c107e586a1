"""A worker process: decodes and decides batches, and ends when the service hangs up."""

import gc
import math
import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from io import BufferedRWPair
from pathlib import Path
from typing import NamedTuple

from msgspec import msgpack

from triagate import inputs, logs
from triagate.bundle import open_bundle
from triagate.cases.records import INPUT
from triagate.errors import SetupError, TriagateError
from triagate.inputs.dicom.frames import CORES_BUSY
from triagate.inputs.kept import keeper
from triagate.pipeline import Gate
from triagate.runtime.tiled import windows
from triagate.serving.messages import (
    LENGTH,
    Done,
    Failed,
    Fault,
    Job,
    Label,
    Loaded,
    OnTray,
    Outcomes,
    Ready,
    Start,
    Tiles,
    frame,
)
from triagate.serving.tray import Tray

_BUFFER_BYTES = 2**16
_OVERLAPPED_CASES = 64
_LOADING_NICENESS = 5  # never ahead of the workers that serve meanwhile


class _Opened(NamedTuple):
    keep: Callable[[], bytes]
    prepared: inputs.Prepared


class Worker:
    def __init__(
        self, gates: dict[str, Gate], threads: int, announce: Callable[[Tiles], None]
    ) -> None:
        self._gates, self._announce = gates, announce
        # A worker with several cores, as one on a GPU has, decodes on them while the model runs.
        self._decoders = ThreadPoolExecutor(threads) if threads > 1 else None

    def run(self, jobs: list[Job]) -> list[Done | Failed]:
        try:
            return self._run(jobs)
        except Exception as error:
            if len(jobs) > 1:  # find the case at fault, and spare the others
                return [self.run([job])[0] for job in jobs]
            # The type alone, since the text may quote the input.
            message = f"The model failed on this input ({type(error).__name__})."
            return [Failed(500, "inference_failed", message)]

    def _run(self, jobs: list[Job]) -> list[Done | Failed]:
        CORES_BUSY.set(len(jobs) > 1)  # a batch forms only while every worker has work
        if self._decoders is None or len(jobs) == 1:
            return self._decide(jobs, map(self._open, jobs))
        opened = self._decoders.map(self._open, jobs)
        size = min(_OVERLAPPED_CASES, math.ceil(len(jobs) / 2))
        parts = (jobs[start : start + size] for start in range(0, len(jobs), size))
        return [outcome for part in parts for outcome in self._decide(part, opened)]

    def _open(self, job: Job) -> _Opened | Failed:
        spec = self._gates[job.model].spec.input
        try:
            decoded = inputs.decode(bytes(job.content), spec)  # only now, so that it is in cache
            return _Opened(keeper(decoded), inputs.prepare(decoded, spec))
        except TriagateError as error:
            return Failed(error.status, error.code, str(error))

    def _decide(self, jobs: list[Job], opened: Iterator[_Opened | Failed]) -> list[Done | Failed]:
        outcomes: dict[int, Done | Failed] = {}
        batches: dict[str, dict[int, _Opened]] = {}
        for place, job in enumerate(jobs):
            if isinstance(case := next(opened), Failed):
                outcomes[place] = case
            else:
                batches.setdefault(job.model, {})[place] = case
        for model, batch in batches.items():
            if (spec := self._gates[model].spec.input).tile:
                sizes = [case.prepared.tensor.shape[1:] for case in batch.values()]
                tiles = sum(len(windows(size, spec.tile, spec.overlap)) for size in sizes)
                self._announce(Tiles(model, tiles))
            decided = self._gates[model].decide([case.prepared for case in batch.values()])
            for (place, case), (result, files) in zip(batch.items(), decided, strict=True):
                if jobs[place].audit or result.decision == "review":
                    files[INPUT] = case.keep()
                outcomes[place] = Done(result, files)
        return [outcomes[place] for place in range(len(jobs))]


def _load(start: Start) -> tuple[dict[str, Gate], Ready]:
    gates, ready = {}, Ready()
    for version, path in start.bundles.items():
        began, bundle = time.monotonic(), open_bundle(Path(path))
        if bundle.version != version:
            raise SetupError(f"{path} was replaced while it was being served. Restart the service.")
        gate = gates[bundle.name] = Gate(bundle, start.device, start.threads, lazily=start.lazily)
        # Loading includes a full run of a probe file, so a multiple of it is ample for a case.
        seconds = 10 * (time.monotonic() - began)
        ready.models[bundle.name] = Loaded(
            gate.device, gate.fault, seconds, gate.ladder.name, gate.passed_over
        )
    return gates, ready


def _receive(stream: BufferedRWPair) -> bytes:
    return _read(stream, *LENGTH.unpack(_read(stream, LENGTH.size)))


def _read(stream: BufferedRWPair, size: int) -> bytes:
    if len(content := stream.read(size)) < size:
        raise ConnectionError
    return content


def _send(stream: BufferedRWPair, message: object) -> None:
    stream.writelines(frame(message))
    stream.flush()


def _jobs(labels: list[Label], stream: BufferedRWPair, tray: Tray) -> Iterator[Job]:
    place = 0
    for model, size, audit, on_tray in labels:
        content = tray.view[place : place + size] if on_tray else _read(stream, size)
        place += size * on_tray
        yield Job(model, content, audit)


def _answer(stream: BufferedRWPair, tray: Tray, outcomes: Outcomes) -> None:
    length, body = frame(outcomes)
    stream.writelines(frame(OnTray(len(body))) if tray.put(body) else (length, body))
    stream.flush()


def serve(stream: BufferedRWPair, tray: Tray) -> None:
    start = msgpack.decode(_receive(stream), type=Start)
    os.nice(_LOADING_NICENESS)
    try:
        gates, ready = _load(start)
    except SetupError as error:
        _send(stream, Ready(error=str(error)))
        return
    except Exception as error:  # no case is aboard yet, so the text holds no patient's data
        _send(stream, Ready(error=f"The model does not load: {type(error).__name__}: {error}"))
        return
    logs.silence_native_output()
    gc.freeze()
    os.nice(start.niceness - _LOADING_NICENESS)
    _send(stream, ready)
    worker = Worker(gates, start.threads, lambda tiles: _send(stream, tiles))
    decode = msgpack.Decoder(list[Label]).decode
    while True:
        jobs = list(_jobs(decode(_receive(stream)), stream, tray))
        began = time.perf_counter()
        outcomes = Outcomes(worker.run(jobs), time.perf_counter() - began)
        for name, gate in gates.items():
            if gate.fault and not ready.models[name].fault:
                ready.models[name].fault = gate.fault
                _send(stream, Fault(name, gate.fault))
        _answer(stream, tray, outcomes)
        del jobs, outcomes  # or a large input would stay in memory beside the next


if __name__ == "__main__":
    logs.start_service_logging()
    for stop in (signal.SIGINT, signal.SIGTERM):  # they are for the service, which first drains
        signal.signal(stop, signal.SIG_IGN)
    try:
        descriptor, *memory = map(int, sys.argv[1:])
        link = socket.SocketIO(socket.socket(fileno=descriptor), "rwb")
        serve(BufferedRWPair(link, link, _BUFFER_BYTES), Tray(*memory))
    except ConnectionError:
        sys.exit()
