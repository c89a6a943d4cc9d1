"""What plain sessions cost at first, and when their inputs change shape, for small_gpu.py."""

from __future__ import annotations

import ctypes
import os
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import networks
import numpy as np

from ort_jetson.sessions.replay.cuda import Cuda

CAMERAS = ((480, 640), (384, 640))


class Footprint(NamedTuple):
    seconds: float  # from the model's file to the first result
    host: float  # MB above an empty CUDA context, without mapped files
    gpu: float


class Lengths(NamedTuple):
    lengths: int
    new: float  # medians in ms
    again: float
    difference: float  # the worst length's error, as a share of the CPU's output, both as RMS
    without_tf32: float  # the same
    megabytes: list[float]  # on the host and the GPU together, after each pass over all lengths


class Memory:
    """The GPU's figure counts every process, so the others must be idle."""

    def __init__(self) -> None:
        self._cuda = Cuda(0)

    def megabytes(self, process: int | str = "self") -> Any:
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        with self._cuda:
            self._cuda.call("cuMemGetInfo_v2", ctypes.addressof(free), ctypes.addressof(total))
        own = re.findall(r"Rss(?:Anon|Shmem):\s*(\d+)", Path(f"/proc/{process}/status").read_text())
        return np.array([sum(map(int, own)) * 1024, total.value - free.value]) / 1e6


def plain_session(
    model: Path | bytes, provider: str = "CUDAExecutionProvider", threads: int = 0, **settings: str
) -> Any:
    import onnxruntime

    onnxruntime.set_default_logger_severity(3)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=[(provider, settings)])
    if session.get_providers()[0] != provider:
        raise RuntimeError(f"{onnxruntime.__file__} did not start {provider}")
    session.disable_fallback()
    return session


def milliseconds(session: Any, feed: Any) -> float:
    start = time.perf_counter()
    session.run(None, feed)
    return (time.perf_counter() - start) * 1000


def footprint(folder: Path, name: str) -> Callable[[], Footprint]:
    memory, x = Memory(), networks.sample(name)

    def measure() -> Footprint:
        empty = memory.megabytes()
        import onnxruntime  # noqa: F401  (its memory counts, but not its time)

        start = time.perf_counter()
        session = plain_session(networks.file(folder, name))
        feed = {session.get_inputs()[0].name: x}
        session.run(None, feed)
        seconds = time.perf_counter() - start
        for _ in range(5):
            session.run(None, feed)
        return Footprint(seconds, *(memory.megabytes() - empty))

    return measure


def cameras(folder: Path) -> Callable[[], tuple[float, float]]:
    """A frame's ms when two sizes take turns, and when each repeats."""
    session = plain_session(networks.file(folder, networks.YOLO, "dynamic"))
    name, image = session.get_inputs()[0].name, networks.sample(networks.YOLO)
    feeds = [{name: image[:, :, :height, :width].copy()} for height, width in CAMERAS]
    for feed in feeds:
        session.run(None, feed)

    def measure() -> tuple[float, float]:
        # Each size runs after the other and then after itself, so that a drift touches both alike.
        times = [[milliseconds(session, x) for x in feeds for _ in range(2)] for _ in range(21)]
        medians = np.median(times, 0)
        return medians[::2].mean(), medians[1::2].mean()

    return measure


def _speech(inputs: list[Any], length: int) -> dict[str, Any]:
    """For Piper, Kokoro or Whisper's decoder. Piper's noise is off, so that runs agree."""
    random = np.random.default_rng(length)
    tokens, *others = (each.name for each in inputs)
    known = {
        "input_lengths": np.array([length]),
        "scales": np.array([0, 1, 0], np.float32),
        "style": random.standard_normal((1, 256), np.float32) / 5,
        "speed": np.ones(1, np.float32),
        "audio": random.standard_normal((1, 1500, 384), np.float32),
    }
    return {tokens: random.integers(1, 100, (1, length)), **{name: known[name] for name in others}}


def _comparable(path: Path) -> bytes:
    """The model, with Kokoro's phases made continuous.

    Kokoro reads the phases of a spectrum, which are rounding noise where the spectrum is empty, and
    jump at a half turn. No two providers agree on those, so it gets magnitude times sine instead.
    """
    import onnx

    model = onnx.load(path)
    nodes, make = model.graph.node, onnx.helper.make_node
    kinds = {node.output[0]: node.op_type for node in nodes}
    for at, node in reversed(list(enumerate(nodes))):
        if node.op_type == "Concat" and [kinds.get(x) for x in node.input] == ["Sqrt", "Where"]:
            size, phase = node.input
            node.input[1] = f"{phase}/steady"
            nodes.insert(at, make("Mul", [size, f"{phase}/sine"], [f"{phase}/steady"]))
            nodes.insert(at, make("Sin", [phase], [f"{phase}/sine"]))
    return bytes(model.SerializeToString())


def _difference(got: Any, wanted: Any) -> float:
    if got.shape != wanted.shape or not np.isfinite(got).all():
        return np.inf
    return float(np.linalg.norm(got - wanted) / np.linalg.norm(wanted))


def lengths(path: Path, count: int, passes: int) -> Callable[[], Lengths]:
    """The first pass runs each length twice. The others come in new orders."""
    model, memory, random = _comparable(path), Memory(), np.random.default_rng(0)
    cpu = plain_session(model, "CPUExecutionProvider", max(len(os.sched_getaffinity(0)) // 4, 1))
    first, *feeds = (_speech(cpu.get_inputs(), n) for n in 5 + random.permutation(51)[: count + 1])
    wanted = [cpu.run(None, feed)[0] for feed in feeds]
    exact, session = plain_session(model, use_tf32="0"), plain_session(model)
    pairs = zip(feeds, wanted, strict=True)
    without_tf32 = max(_difference(exact.run(None, feed)[0], y) for feed, y in pairs)
    session.run(None, first)

    def measure() -> Lengths:
        before = memory.megabytes().sum()
        new, again = zip(
            *((milliseconds(session, x), milliseconds(session, x)) for x in feeds), strict=True
        )
        grown, differences = [memory.megabytes().sum() - before], [0.0]
        for _ in range(passes - 1):
            for index in random.permutation(count):
                differences.append(_difference(session.run(None, feeds[index])[0], wanted[index]))
            grown.append(memory.megabytes().sum() - before)
        return Lengths(
            count,
            statistics.median(new),
            statistics.median(again),
            max(differences),
            without_tf32,
            grown,
        )

    return measure
