"""Ways to run a network, each in a process that loads now and is timed when the GPU is quiet."""

from __future__ import annotations

import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import networks

import ort_jetson
from ort_jetson.sessions.replay.cuda import Cuda
from ort_jetson.tune.memory import Meter

SPAWN = multiprocessing.get_context("spawn")
Run = Callable[[Any], Any]  # from the input to the first output


class Contestant:
    """Raises EOFError if its process ends, and TimeoutError if it has not loaded in `seconds`."""

    def __init__(self, seconds: float, name: str, load: Callable[[], Run]) -> None:
        self._pipe, theirs = SPAWN.Pipe()
        process = SPAWN.Process(target=_serve, args=(theirs, name, load), daemon=True)
        process.start()
        theirs.close()
        if not self._pipe.poll(max(seconds, 0)):
            process.kill()
            raise TimeoutError("it did not load in time")
        # Host plus GPU above an empty CUDA context, if other processes' can be told apart.
        self.memory: int | None
        self.memory, self.output = self._pipe.recv()

    def median_ms(self) -> float:
        self._pipe.send(None)
        return float(self._pipe.recv())


def _serve(pipe: Any, name: str, load: Callable[[], Run]) -> None:
    x = networks.sample(name)
    meter = Meter(Cuda(0))
    run = load()
    for _ in range(4):
        run(x)
    host, gpu = meter.read()
    pipe.send((None if gpu is None else host + gpu, run(x)[0]))
    with suppress(EOFError):  # the parent has finished
        while True:
            pipe.recv()
            times: list[float] = []
            end = time.perf_counter() + 0.2
            while len(times) < 13 or time.perf_counter() < end:
                start = time.perf_counter()
                run(x)
                times.append(time.perf_counter() - start)
            pipe.send(statistics.median(times[len(times) // 4 :]) * 1000)


def plain(model: Path, baseline: Path | None) -> Run:
    """On the unpacked wheel `baseline`, or else on this one without the fusions that it adds."""
    if baseline:
        sys.path.insert(0, str(baseline))
    import onnxruntime

    off = (
        []
        if baseline
        else ["FuseCudaConvs", "FuseCudaLinears", "FuseCudaNorms", "FuseCudaAttention"]
    )
    providers = ["CUDAExecutionProvider"]
    session = onnxruntime.InferenceSession(model, providers=providers, disabled_optimizers=off)
    if session.get_providers()[0] != providers[0]:
        raise RuntimeError(f"{onnxruntime.__file__} did not start on the GPU")
    session.disable_fallback()
    return _runner(session)


def tuned(model: Path, cache: Path, fp16: bool) -> Run:
    return _runner(ort_jetson.session(model, fp16=fp16, cache=cache))


def _runner(session: Any) -> Run:
    name = session.get_inputs()[0].name
    return lambda x: session.run(None, {name: x})[0]
