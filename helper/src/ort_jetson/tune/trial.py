"""The steps of tuning that touch the GPU. Each runs in a child process of its own."""

from __future__ import annotations

import math
import pickle
import statistics
import tempfile
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Iterator, Sequence

from ..board import driver
from ..board.machine import detect
from ..engines.fingerprint import Fingerprint, Marks
from ..runtime import advice, api, compare, feeds, messages, neighbours
from ..sessions import changing, half, tuned
from ..sessions.loader import Loader
from ..sessions.plans import Plan, Store
from ..sessions.replay import obstacles, streams
from ..sessions.replay.cuda import Cuda
from ..sessions.settings import Settings
from ..system import locks
from ..system.errors import Error, ProviderError
from ..wheels.features import CUDNN_FUSED_BIAS, OWN_CONVOLUTIONS
from ..wheels.manifest import CPU, CUDA, TENSORRT
from . import workspace
from .memory import Meter

_SECONDS, _MIN_RUNS, _MAX_RUNS = 0.5, 10, 250


@dataclass(frozen=True)
class Job:
    model: str
    settings: dict[str, Any]
    files: dict[str, str]
    work: str  # a folder for what the steps hand each other
    other_shapes: list[changing.Shapes] = field(default_factory=list)  # to be timed in turn

    def loader(self) -> Loader:
        loader = Loader(Path(self.model), Settings(**self.settings))
        import onnxruntime as ort

        ort.set_seed(0)  # so that a model with noise in it can be compared
        return loader

    def save(self, name: str, value: object) -> None:
        try:
            Path(self.work, name).write_bytes(pickle.dumps(value))
        except OSError as error:
            raise workspace.unwritable(error) from None

    def load(self, name: str) -> Any:
        return pickle.loads(Path(self.work, name).read_bytes())


@dataclass(frozen=True)
class Facts:
    """What decides which candidates apply."""

    shapes: dict[str, list[int]]
    obstacle: str | None  # to a CUDA graph
    integrated: bool
    tensorrt: bool
    convolutions: bool
    dynamic: bool
    fusable_bias: bool
    channels_last: bool = True
    own_convolutions: bool = False  # whether they, and not cuDNN, are the default
    replays_itself: bool = False  # whether the wheel does, so that the helper need not


def examine(described: dict[str, Any]) -> object:
    """Make the samples, and the fp32 results that every candidate must match."""
    job = Job(**described)
    loader = job.loader()
    loaded = loader.load([CUDA], {CUDA})
    session, settings = loaded.session, loader.settings
    samples = [feeds.at_bound(session, settings.ranges(), job.files, feeds.OPTIMAL)]
    try:
        expected = [session.run(None, samples[0])]
    except Exception as error:  # ORT's exceptions share no other base
        cure = advice.for_memory(str(error), detect())
        raise Error(
            f"the model fails on these inputs: {messages.plain(str(error))}\n"
            f"{cure or 'Give it real ones, as in --input NAME=FILE.npy.'}"
        ) from None
    ranges = settings.ranges()
    bounds = (feeds.OPTIMAL, feeds.MIN, feeds.MAX)[: 3 if changing.is_ranged(ranges) else 1]
    others = [feeds.at_bound(session, ranges, job.files, bound, varied=True) for bound in bounds]
    for sample, outputs in feeds.accepted(session, [*others, *feeds.faint(samples[0])]):
        samples.append(sample)
        expected.append(outputs)
    job.save("samples", samples)
    job.save("expected", expected)
    if not loader.replays_itself:
        streams.green_isolates(settings.device_id, loader.notes)  # so that no trial pays for asking
    ops = loader.model.ops
    # ORT's kernels for cuDNN 8 ignore `fuse_conv_bias`, and it tests channels-last only with 9.
    old_cudnn = any("/libcudnn.so.8" in path for path in neighbours.nvidia_libraries())
    ampere = (driver.query(settings.device_id).sm or 0) >= 80
    own = OWN_CONVOLUTIONS in loader.features and ampere
    facts = Facts(
        shapes={name: list(array.shape) for name, array in samples[0].items()},
        obstacle=session.get_replay_obstacle()
        if loader.replays_itself
        else obstacles.find(loader.source, loaded),
        integrated=Cuda(settings.device_id).integrated,
        tensorrt=TENSORRT in loader.available,
        convolutions=not ops or any("Conv" in op for op in ops),
        dynamic=any(None in sizes for sizes in loader.model.inputs.values()),
        fusable_bias=CUDNN_FUSED_BIAS in loader.features and not old_cudnn,
        channels_last=own or not old_cudnn,
        own_convolutions=own,
        replays_itself=loader.replays_itself,
    )
    return asdict(facts)


def vary(described: dict[str, Any]) -> object:
    """Returns changing shapes that the model takes."""
    job = Job(**described)
    loader = job.loader()
    session = loader.load([CUDA], {CUDA}).session
    return changing.time_some(session, loader.model, loader.settings.ranges(), job.files)[1]


def time_cpu(described: dict[str, Any]) -> object:
    """Returns its time on the changing shapes."""
    job = Job(**described)
    session = job.loader().load([]).session
    return changing.time_these(session, job.other_shapes, job.files)


def halve(described: dict[str, Any], copy: str) -> object:
    """Returns the nodes that stay in fp32 because their values do not fit."""
    job = Job(**described)
    loader = job.loader()
    import onnxruntime as ort

    if loader.model.ir_version is None:
        raise Error("a model in ORT's own format cannot be converted")

    def run(model: bytes) -> Iterator[Sequence[Any]]:
        options = api.session_options()
        # In the order of the file, each tensor is measured and freed before the next is made.
        options.execution_order = ort.ExecutionOrder.PRIORITY_BASED
        cuda = {"device_id": loader.settings.device_id, "cudnn_conv_algo_search": "HEURISTIC"}
        session = api.create(model, options, [(CUDA, cuda), CPU])
        return (session.run(None, sample) for sample in job.load("samples"))

    overflowing = half.write(loader.files, Path(copy), run)
    loader.varied(Path(copy)).load([CUDA], {CUDA})  # so that no trial pays for its survey
    return overflowing


def build_engine(described: dict[str, Any]) -> object:
    """Returns why TensorRT's session cannot be a CUDA graph, if it cannot."""
    job = Job(**described)
    loader = job.loader()
    loaded = loader.load([TENSORRT, CUDA], {TENSORRT})
    for sample in job.load("samples"):
        loaded.session.run(None, sample)
    if loaded.entry:
        loaded.entry.keep()
    return obstacles.find(loader.source, loaded)


def measure(described: dict[str, Any], planned: dict[str, Any]) -> object:
    job, plan = Job(**described), Plan(**planned)
    loader, samples, expected = job.loader(), job.load("samples"), job.load("expected")
    meter = Meter(Cuda(loader.settings.device_id))
    start = time.perf_counter()
    session = tuned.load(loader, plan, plan.providers, {plan.provider}).session
    first = session.run(None, samples[0])
    first_seconds = time.perf_counter() - start
    differences = [compare.relative_difference(first, expected[0])]
    del first
    for sample, wanted in zip(samples[1:], expected[1:]):
        differences.append(compare.relative_difference(session.run(None, sample), wanted))
    if math.inf in differences:
        raise ProviderError("an output has another shape, NaN or infinity than in fp32")
    with locks.locked(Path(tempfile.gettempdir())):  # two tunings take turns on the GPU
        times, busy = _times(session, samples[0])
        host, gpu = meter.read()
        # An engine serves only the shapes that it was built for.
        possible = plan.provider == CUDA or changing.is_ranged(loader.settings.ranges())
        changing_ms = changing.time_these(session, job.other_shapes * possible, job.files)
    return {
        "changing_ms": changing_ms,
        "median_ms": statistics.median(times) * 1000,
        "p99_ms": times[math.ceil(len(times) * 0.99) - 1] * 1000,
        "cpu_ms": busy * 1000,
        "runs": len(times),
        "replayed": hasattr(session, "get_run_counts") and session.get_run_counts()["replayed"] > 0,
        "first_seconds": first_seconds,
        "host_bytes": host,
        "gpu_bytes": gpu,
        "difference": max(differences),
    }


def store(described: dict[str, Any], planned: list[dict[str, Any]], marks: Marks) -> object:
    """Returns the entry's folder. `marks` are those that the model had when tuning began."""
    job = Job(**described)
    loader = job.loader()
    loader.fingerprint = Fingerprint(marks)
    Path(job.work, workspace.RESERVE).unlink()
    entry = Store(loader, loader.settings.fp16)
    entry.write([Plan(**plan) for plan in planned])
    return str(entry.folder)


def _times(session: Any, feed: dict[str, Any]) -> tuple[list[float], float]:
    """The sorted times, and a run's mean time on all cores.

    Both leave out the first runs, in which the GPU's clock is still rising.
    """
    marks = [(time.perf_counter(), time.process_time())]
    end = marks[0][0] + _SECONDS
    while len(marks) <= _MIN_RUNS or (marks[-1][0] < end and len(marks) <= _MAX_RUNS):
        session.run(None, feed)
        marks.append((time.perf_counter(), time.process_time()))
    walls, busy = zip(*marks[len(marks) // 5 :])
    times = sorted(after - before for before, after in zip(walls, walls[1:]))
    return times, (busy[-1] - busy[0]) / len(times)
