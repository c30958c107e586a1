"""A worker process: decodes and decides batches, and ends when the service hangs up."""

import gc
import os
import socket
import sys
import time
from io import BufferedRWPair
from pathlib import Path

from msgspec import msgpack

from triagate import inputs
from triagate.bundle import open_bundle
from triagate.cases import INPUT
from triagate.errors import SetupError, TriagateError
from triagate.inputs.kept import keep
from triagate.pipeline import Gate
from triagate.serving.messages import LENGTH, Done, Failed, Job, Loaded, Ready, Start, frame


def work(gates: dict[str, Gate], jobs: list[Job]) -> list[Done | Failed]:
    outcomes: dict[int, Done | Failed] = {}
    batches: dict[str, list[tuple[int, inputs.Decoded, inputs.Prepared]]] = {}
    for place, job in enumerate(jobs):
        spec = gates[job.model].spec.input
        try:
            decoded = inputs.decode(job.content, spec)
            prepared = inputs.prepare(decoded, spec)
        except TriagateError as error:
            outcomes[place] = Failed(error.status, error.code, str(error))
        else:
            batches.setdefault(job.model, []).append((place, decoded, prepared))
    for model, batch in batches.items():
        results = gates[model].decide([prepared for _, _, prepared in batch])
        for (place, decoded, _), (result, files) in zip(batch, results, strict=True):
            if jobs[place].audit or result.decision == "review":
                files[INPUT] = keep(decoded)
            outcomes[place] = Done(result, files)
    return [outcomes[place] for place in range(len(jobs))]


def _work_apart_if_need_be(gates: dict[str, Gate], jobs: list[Job]) -> list[Done | Failed]:
    try:
        return work(gates, jobs)
    except Exception as error:
        if len(jobs) > 1:
            return [_work_apart_if_need_be(gates, [job])[0] for job in jobs]
        # The type alone, since the text may quote the input.
        message = f"The model failed on this input ({type(error).__name__})."
        return [Failed(500, "inference_failed", message)]


def _load(start: Start) -> tuple[dict[str, Gate], Ready]:
    gates, ready = {}, Ready()
    for version, path in start.bundles.items():
        began, bundle = time.monotonic(), open_bundle(Path(path))
        if bundle.version != version:
            raise SetupError(f"{path} was replaced while it was being served. Restart the service.")
        gate = gates[bundle.name] = Gate(bundle, start.device, start.threads)
        seconds = time.monotonic() - began
        ready.models[bundle.name] = Loaded(gate.device, gate.fault, seconds)
    return gates, ready


def _receive(stream: BufferedRWPair) -> bytes:
    header = stream.read(LENGTH.size)
    if len(header) < LENGTH.size:
        raise ConnectionError
    return stream.read(*LENGTH.unpack(header))


def _send(stream: BufferedRWPair, message: object) -> None:
    stream.write(b"".join(frame(message)))
    stream.flush()


def serve(stream: BufferedRWPair) -> None:
    try:
        gates, ready = _load(msgpack.decode(_receive(stream), type=Start))
    except SetupError as error:
        _send(stream, Ready(error=str(error)))
        return
    gc.freeze()
    os.nice(5)  # the service is brief when it wakes, and every worker waits on it
    _send(stream, ready)
    decode = msgpack.Decoder(list[Job]).decode
    while True:
        _send(stream, _work_apart_if_need_be(gates, decode(_receive(stream))))


if __name__ == "__main__":
    try:
        serve(socket.socket(fileno=int(sys.argv[1])).makefile("rwb"))
    except ConnectionError:
        sys.exit()
