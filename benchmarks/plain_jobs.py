"""What plain.py measures. Each job gets ready, and returns what gives its figures by name."""

from __future__ import annotations

import ctypes
import mmap
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import decode
import networks
import numpy as np
import onnx
import onnx.parser
from changing_jobs import Memory, milliseconds, plain_session

Figures = Callable[[], dict[str, float]]
TOGETHER = [name for name in networks.NAMES if name != networks.BERT]
_numbers = np.random.default_rng(0)


def _model(head: str, nodes: Iterable[str], **weights: Any) -> onnx.ModelProto:
    text = f'<ir_version: 9, opset_import: ["": 17]> g {head} {{ {"  ".join(nodes)} }}'
    model = onnx.parser.parse_model(text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, n) for n, x in weights.items())
    return model


def _layers(count: int, width: int, distinct: bool = False) -> onnx.ModelProto:
    """From t0 through products, each with a Tanh."""
    square = _numbers.standard_normal((width, width), np.float32) / np.float32(width**0.5)
    names = [f"w{i * distinct}" for i in range(count)]
    nodes = (f"a{i} = MatMul (t{i}, {w})  t{i + 1} = Tanh (a{i})" for i, w in enumerate(names))
    head = f"(float[n,{width}] t0) => (float[n,{width}] t{count})"
    return _model(head, nodes, **{w: np.roll(square, i) for i, w in enumerate(set(names))})


def _network(folder: Path, name: str) -> tuple[Any, dict[str, Any]]:
    session = plain_session(networks.file(folder, name))
    feed = {session.get_inputs()[0].name: networks.sample(name)}
    for _ in range(30):
        session.run(None, feed)
    return session, feed


def speed(folder: Path) -> Figures:
    ready = {name: _network(folder, name) for name in networks.NAMES}
    return lambda: {
        name: statistics.median(milliseconds(*each) for _ in range(300))
        for name, each in ready.items()
    }


def memory(folder: Path) -> Figures:
    meter = Memory()

    def measure() -> dict[str, float]:
        empty = meter.megabytes()
        ready = [_network(folder, name) for name in TOGETHER]
        for session, feed in ready * 30:
            session.run(None, feed)
        host, gpu = meter.megabytes() - empty
        del ready, session
        left = meter.megabytes()[1] - empty[1]
        return {"Host": host, "GPU": gpu, "Both": host + gpu, "GPU, once they are closed": left}

    return measure


def _bound(session: Any, x: Any) -> None:
    """An input that lies on the GPU, and a new output there in each run."""
    binding = session.io_binding()
    binding.bind_ortvalue_input("t0", x)
    binding.bind_output(session.get_outputs()[0].name, "cuda")
    session.run_with_iobinding(binding)


def worst() -> Figures:
    """Each case's time with replay off, over its time by default. Recording is included."""
    import onnxruntime

    rows = np.ones((5000, 16), np.float32)
    small, single = _layers(8, 16), _model("(float[n,m] t0) => (float[n,m] y)", ["y = Sin (t0)"])
    large = onnxruntime.OrtValue.ortvalue_from_numpy(np.ones((4096, 1024), np.float32), "cuda")

    def plain(session: Any, x: Any) -> None:
        session.run(None, {"t0": x})

    # A session has forgotten a shape long before it is its turn again.
    sizes = [*range(1, 5000)] * 4
    cases: dict[str, tuple[Any, Any, list[Any]]] = {
        "No shape comes again": (small, plain, [rows[:n] for n in sizes]),
        "Each shape comes twice": (small, plain, [rows[:n] for n in sizes for _ in range(2)]),
        "40 shapes in turn": (small, plain, [rows[: 1 + n % 40] for n in range(5000)]),
        "One small node": (single, plain, [rows[:1]] * 20_000),
        "One node, whose output of 16 MB moves": (single, _bound, [large] * 50_000),
        "Large products": (_layers(40, 2048), plain, [np.ones((2048, 2048), np.float32)] * 150),
    }

    def ratio(model: Any, run: Any, inputs: list[Any]) -> float:
        sessions = [plain_session(model.SerializeToString(), replay=way) for way in ("off", "auto")]
        totals = [0.0, 0.0]
        for index, x in enumerate(inputs):
            for side in (index % 2, 1 - index % 2):
                start = time.perf_counter()
                run(sessions[side], x)
                totals[side] += (time.perf_counter() - start) * (index > 0)
        return totals[0] / totals[1]

    return lambda: {name: ratio(*case) for name, case in cases.items()}


def _by_hand(path: Path) -> Callable[[int], Any]:
    """A step with ORT's own graph, for which every tensor stays in one place and shape."""
    from onnxruntime import OrtValue

    session = plain_session(path, enable_cuda_graph="1")
    binding, mask = session.io_binding(), np.zeros((1, decode.ROOM), np.int64)
    on_gpu = partial(OrtValue.ortvalue_from_numpy, device_type="cuda")
    ids, held = on_gpu(np.zeros((1, 1), np.int64)), on_gpu(mask)
    logits = on_gpu(np.zeros((1, 1, decode.WORDS), np.float16))
    binding.bind_ortvalue_input("input_ids", ids)
    binding.bind_ortvalue_input("attention_mask", held)
    binding.bind_ortvalue_output("logits", logits)
    for name in decode.CACHES:
        cache = on_gpu(np.zeros((1, decode.CACHED_HEADS, decode.ROOM, decode.HEAD_SIZE), "f2"))
        binding.bind_ortvalue_input(f"past.{name}", cache)
        binding.bind_ortvalue_output(f"present.{name}", cache)

    def step(token: int) -> Any:
        mask[0, mask.sum()] = 1
        ids.update_inplace(np.array([[token]]))
        held.update_inplace(mask)
        session.run_with_iobinding(binding)
        return logits.numpy()

    return step


def chat(folder: Path) -> Figures:
    """Milliseconds a token, over 300 tokens."""
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    from chat import Decoder

    path = decode.Model(folder).path
    decoder = Decoder(path, "cuda", decode.ROOM)
    os.environ["ORT_CUDA_REPLAY"] = "off"
    unreplayed = Decoder(path, "cuda", decode.ROOM)
    steps: dict[str, Callable[[int], Any]] = {
        "chat.py": lambda token: decoder.step([[token]]),
        "chat.py with replay off": lambda token: unreplayed.step([[token]]),
        "A hand-made graph": _by_hand(path),
    }

    def measure() -> dict[str, float]:
        said = {name: [1] for name in steps}
        spent: dict[str, list[float]] = {name: [] for name in steps}
        # They take turns, so that a drift of the host's speed touches all alike.
        for _ in range(30):
            for name, step in steps.items():
                for _ in range(10):
                    start = time.perf_counter()
                    best = int(step(said[name][-1])[0, -1].astype(np.float32).argmax())
                    spent[name].append(1000 * (time.perf_counter() - start))
                    said[name].append(best % decode.INPUT_WORDS)
        if len(set(map(tuple, said.values()))) > 1:
            raise RuntimeError("the three ways chose different tokens")
        return {name: statistics.median(times) for name, times in spent.items()}

    return measure


def _watch(process: int, pipe: Any) -> None:
    """A process of its own, because Python's threads stand still while a session loads."""
    meter = Memory()
    start = peak = meter.megabytes(process).sum()
    pipe.send(None)
    while not pipe.poll(0.001):
        peak = max(peak, meter.megabytes(process).sum())
    pipe.send(peak - start)


def _cached_share(path: Path) -> float:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
        pages = np.zeros(-(-len(mapped) // mmap.PAGESIZE), np.uint8)
        words = np.frombuffer(mapped, np.uint8).ctypes.data, len(mapped), pages.ctypes.data
        ctypes.CDLL(None).mincore(*map(ctypes.c_size_t, words))
    return float((pages & 1).mean())


def write_large(folder: Path) -> None:
    """A gigabyte of weights, once in the model's file and once beside it."""
    model = _layers(60, 2048, distinct=True)
    onnx.save(model, folder / "inside.onnx")
    onnx.save(model, folder / "beside.onnx", save_as_external_data=True, location="beside.bin")
    os.sync()


def loading(folder: Path) -> Figures:
    plain_session(_layers(1, 16).SerializeToString())
    megabytes = (folder / "beside.bin").stat().st_size / 1e6
    multiprocessing.current_process().daemon = False  # or it may have no child

    def peak(name: str) -> float:
        spawn = multiprocessing.get_context("spawn")
        ours, theirs = spawn.Pipe()
        watcher = spawn.Process(target=_watch, args=(os.getpid(), theirs))
        watcher.start()
        ours.recv()
        plain_session(folder / name)
        ours.send(None)
        found = float(ours.recv())
        watcher.join()
        return found / megabytes

    return lambda: {
        "Peak, with the weights in the file": peak("inside.onnx"),
        "Peak, with the weights beside it": peak("beside.onnx"),
        "What stays of those in the page cache": _cached_share(folder / "beside.bin"),
    }


def cores() -> Figures:
    square = _numbers.standard_normal((4096, 4096), np.float32) / 64
    nodes = ["t0 = Expand (x, size)", *(f"t{i + 1} = MatMul (t{i}, w)" for i in range(30))]
    nodes.append("y = ReduceMax (t30)")
    long = _model("(float[1,4096] x) => (float[1,1] y)", nodes, w=square, size=np.full(2, 4096))
    # CUDA has no QLinearMatMul, and the CPU shares one out to its threads.
    nodes = ["a = Tanh (x)  b = Cast <to = 2> (a)  y = QLinearMatMul (b, s, z, w, s, z, s, z)"]
    weights = {"w": np.ones((512, 512), "u1"), "s": np.float32(1), "z": np.uint8(0)}
    mixed = _model("(float[512,512] x) => (uint8[512,512] y)", nodes, **weights)
    busy, idle = (plain_session(model.SerializeToString()) for model in (long, mixed))

    def measure() -> dict[str, float]:
        feed, paused = {"x": square[:1]}, 0.0
        for _ in range(5):
            busy.run(None, feed)
        start = time.process_time()
        times = [milliseconds(busy, feed) for _ in range(60)]
        used = 1000 * (time.process_time() - start) / sum(times)
        for _ in range(10):
            idle.run(None, {"x": square[:512, :512].copy()})
            start = time.process_time()
            time.sleep(0.1)
            paused += 100 * (time.process_time() - start)
        return {
            "A long run, in ms": statistics.median(times),
            "Cores busy during it": used,
            "CPU ms in a pause of 100, after a node on the CPU": paused,
        }

    return measure
