"""A plain session replays what it faithfully can, and nobody can tell but by the time."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Dict
from unittest import mock

import numpy as np

from ..replays import REPLAYED
from ..sessions import CPU, CUDA, open_session, whole_message
from ..values import compare

CLAIM = "ways to run a model give the CPU's results, and replay just where that is faithful"
PROVIDERS = (CUDA,)
FIXED = True
RUNS, ROOM = 12, 32
Models = Dict[str, bytes]
_numbers = np.random.default_rng(0)


def _random(*shape: int) -> Any:
    return _numbers.standard_normal(shape, np.float32)


def _pair(model: bytes, replay: str = "on", **options: str) -> tuple[Any, Any]:
    settings = {"options": {"replay": replay, **options}}
    return open_session(model, CUDA, True, settings), open_session(model, CPU, True, {})


def _same(found: Any, wanted: Any) -> None:
    compare(found, wanted, 1e-4, 1e-4)


def _has_replayed(session: Any, least: int = 3) -> None:
    count = session.get_run_counts()[REPLAYED]
    assert count >= least, f"{count} runs replayed, because {session.get_replay_obstacle()}"


def _on_gpu(array: Any) -> Any:
    from onnxruntime import OrtValue

    return OrtValue.ortvalue_from_numpy(array, "cuda")


def _two_shapes(name: str, replay: str, models: Models) -> None:
    """The outputs are compared at the end, so none may be a view of the graph's memory."""
    gpu, cpu = _pair(models[name], replay)
    feeds = [{"x": _random(2 + run // RUNS * 3, 8)} for run in range(2 * RUNS)]
    _same([gpu.run(None, feed) for feed in feeds], [cpu.run(None, feed) for feed in feeds])
    _has_replayed(gpu, 6)


def _never(name: str, words: str, models: Models) -> None:
    gpu, cpu = _pair(models[name])
    for _ in range(RUNS):
        feed = {"x": _random(2, 8)}
        _same(gpu.run(None, feed), cpu.run(None, feed))
    assert words in gpu.get_replay_obstacle(), gpu.get_replay_obstacle()
    assert not gpu.get_run_counts()[REPLAYED]


def _random_numbers(models: Models) -> None:
    gpu, feed = _pair(models["random"])[0], {"x": _random(2, 8)}
    assert len({gpu.run(None, feed)[0].tobytes() for _ in range(RUNS)}) == RUNS


def _sizes_as_an_input(models: Models) -> None:
    gpu, cpu = _pair(models["sized"])
    for run in range(2 * RUNS):
        feed = {"x": _random(2, 8), "to": np.array([(4, 4), (16, 1)][run % 2])}
        _same(gpu.run(None, feed), cpu.run(None, feed))
    _has_replayed(gpu)


def _state_in_place(place: Callable[[Any], Any], models: Models) -> None:
    """The run that checks a graph must not step the state twice."""
    gpu, _ = _pair(models["state"])
    wanted, binding = _random(2, 8), gpu.io_binding()
    state = place(wanted.copy())
    binding.bind_output("y")
    binding.bind_ortvalue_output("t", state)
    for _ in range(RUNS):
        x = _random(2, 8)
        binding.bind_cpu_input("x", x)
        binding.bind_ortvalue_input("s", state)
        gpu.run_with_iobinding(binding)
        _same(binding.copy_outputs_to_cpu(), [wanted * x, wanted + x])
        wanted = wanted + x
    _has_replayed(gpu)


def _on_host(array: Any) -> Any:
    from onnxruntime import OrtValue

    return OrtValue.ortvalue_from_numpy(array)


def _moving_addresses(models: Models) -> None:
    gpu, cpu = _pair(models["dense"])
    first, kept = _on_gpu(_random(2, 8)), []
    for run in range(2 * RUNS):
        x, binding = first if run < 5 else _on_gpu(_random(2, 8)), gpu.io_binding()
        binding.bind_ortvalue_input("x", x)
        binding.bind_output("z", "cuda")
        gpu.run_with_iobinding(binding)
        kept.append((x, binding))
    for x, binding in kept:
        _same(binding.copy_outputs_to_cpu(), cpu.run(["z"], {"x": x.numpy()}))
    _has_replayed(gpu, 6)


def _after_runs_in_vain(models: Models) -> None:
    """To copy four tensors for two nodes is slower. The session must still notice other shapes."""
    gpu, cpu = _pair(models["state"])
    kept = []
    for _ in range(10 * RUNS):
        binding = gpu.io_binding()
        for name in "xs":
            kept.append(_on_gpu(_random(2, 8)))
            binding.bind_ortvalue_input(name, kept[-1])
        for name in "yt":
            binding.bind_output(name, "cuda")
        gpu.run_with_iobinding(binding)
        kept.append(binding)
    so_far = gpu.get_run_counts()[REPLAYED]
    for _ in range(100 * RUNS):
        feed = {"x": _random(3, 8), "s": _random(3, 8)}
        _same(gpu.run(None, feed), cpu.run(None, feed))
    _has_replayed(gpu, so_far + 3)


def _decoder(name: str, models: Models) -> None:
    gpu, cpu = _pair(models[name])
    binding, caches = gpu.io_binding(), [np.zeros((2, 2, ROOM, 16), np.float32)] * 2
    binding.bind_output("y")
    for letter in "kv":
        cache = _on_gpu(caches[0])
        binding.bind_ortvalue_input(f"p{letter}", cache)
        binding.bind_ortvalue_output(f"n{letter}", cache)
    for total in range(1, ROOM + 1):
        feed = {"q": _random(2, 1, 64), "k": _random(2, 1, 32)}
        if name != "total":
            feed["mask"] = np.ones((2, total), np.int64)
        else:
            feed.update(last=np.full(2, total - 1, np.int32), total=np.array(total, np.int32))
        for key, value in feed.items():
            binding.bind_cpu_input(key, value)
        gpu.run_with_iobinding(binding)
        y, *caches = cpu.run(None, {**feed, "pk": caches[0], "pv": caches[1]})
        _same(binding.get_outputs()[0].numpy(), y)
    _same(binding.copy_outputs_to_cpu()[1:], caches)
    _has_replayed(gpu)


def _sessions_come_and_go(models: Models) -> None:
    """A larger run moves the memory that graphs share, and closing its session frees that."""
    small, cpu = _pair(models["dense"])

    def runs(session: Any, rows: int, count: int) -> None:
        for _ in range(count):
            feed = {"x": _random(rows, 8)}
            _same(session.run(None, feed), cpu.run(None, feed))

    runs(small, 2, RUNS)
    large = _pair(models["dense"])[0]
    runs(large, 60_000, 5)
    runs(small, 2, RUNS)
    del large
    runs(small, 2, RUNS)
    _has_replayed(small, 6)


def _switches(models: Models) -> None:
    def replays(option: str, variable: str) -> bool:
        with mock.patch.dict(os.environ, ORT_CUDA_REPLAY=variable):
            gpu = _pair(models["dense"], option)[0]
        for _ in range(RUNS):
            gpu.run(None, {"x": _random(2, 8)})
        return bool(gpu.get_run_counts()[REPLAYED])

    asked = [("auto", "On"), ("off", ""), ("False", "on"), ("auto", "0"), ("on", "OFF")]
    assert [replays(*each) for each in asked] == [True, False, False, False, False]
    try:
        replays("auto", "maybe")
    except Exception as error:
        assert "ORT_CUDA_REPLAY must be auto, off" in whole_message(error), error
    else:
        raise AssertionError("ORT_CUDA_REPLAY=maybe was taken")


def _driver(function: str, *arguments: Any) -> None:
    words = [ctypes.c_size_t(each) if isinstance(each, int) else each for each in arguments]
    error = getattr(ctypes.CDLL("libcuda.so.1"), function)(*words)
    assert not error, f"{function} failed with {error}"


def _callers_stream(models: Models) -> None:
    """The input is written by work that is still queued when the run starts."""
    x, busy = _on_gpu(_random(2, 8)), _on_gpu(np.zeros(1 << 24, np.float32))
    stream = ctypes.c_size_t()
    _driver("cuStreamCreate", ctypes.byref(stream), 1)
    gpu, cpu = _pair(models["dense"], user_compute_stream=str(stream.value))
    binding = gpu.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_output("z")
    for run in range(RUNS):
        value = np.float32(run / 16)
        for _ in range(20):
            _driver("cuMemsetD32Async", busy.data_ptr(), 0, 1 << 24, stream)
        _driver("cuMemsetD32Async", x.data_ptr(), int(value.view(np.uint32)), 16, stream)
        gpu.run_with_iobinding(binding)
        _same(binding.copy_outputs_to_cpu(), cpu.run(["z"], {"x": np.full((2, 8), value)}))
    _has_replayed(gpu)


def _beside_waits(models: Models) -> None:
    """Another thread waits for the whole GPU all the time, while sessions record by default."""
    context, done = ctypes.c_size_t(), threading.Event()
    if _pair(models["dense"], "auto")[0].get_replay_obstacle():
        return  # with this driver, nothing is recorded by default
    _driver("cuCtxGetCurrent", ctypes.byref(context))

    def wait() -> None:
        _driver("cuCtxSetCurrent", context)
        while not done.is_set():
            _driver("cuCtxSynchronize")

    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(wait)
        try:
            for _ in range(5):
                _two_shapes("dense", "auto", models)
        finally:
            done.set()
        waiting.result()


_CASES: list[Callable[[Models], None]] = [
    *(partial(_two_shapes, "dense", replay) for replay in ("on", "mapped", "copied")),
    *(partial(_two_shapes, name, "on") for name in ("shapes", "branch by shape")),
    partial(_never, "branch by data", "If needs values on the CPU"),
    partial(_never, "size by data", "NonZero has an output whose size"),
    partial(_never, "on the CPU", "Det needs values on the CPU"),
    _random_numbers,
    _sizes_as_an_input,
    *(partial(_state_in_place, place) for place in (_on_gpu, _on_host)),
    _moving_addresses,
    _after_runs_in_vain,
    *(partial(_decoder, name) for name in ("mask", "mask with a limit", "total")),
    _sessions_come_and_go,
    _switches,
    _callers_stream,
    _beside_waits,
]
SHORT = len(_CASES)


def check(case: dict[str, Any], provider: str) -> None:
    _CASES[case["number"]](case["models"])
