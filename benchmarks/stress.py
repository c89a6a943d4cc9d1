"""Whether replaying sessions give the results of `replay=off` under load, on this machine's GPU.

    python benchmarks/stress.py [auto] [mapped]

It needs the wheel, ort-jetson, onnx and torch. For each value of the option `replay`, four threads
share three sessions, and change the inputs, shapes and outputs that they ask for. Meanwhile a fifth
computes with PyTorch, and waits for the whole GPU.
It exits 1 if a result is wrong, if under half of the runs replay, or if memory keeps growing.
"""

from __future__ import annotations

import argparse
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx.parser
from changing_jobs import Memory, plain_session

from ort_jetson.runtime.compare import relative_difference

RUNS, ROUNDS, THREADS, CASES = 10_000, 5, 4, 40
TOLERANCE = 1e-5
GROWTH = 32  # MB over the last two rounds; the allocators round up by less
# They have kernels with a state of their own, tables in pinned memory, and arithmetic on shapes.
MODELS: dict[str, tuple[str, dict[str, tuple[int, ...]], list[tuple[int, ...]]]] = {
    "convolutions": (
        """g (float[N,3,H,W] x) => (float[N,16,H,W] map, float[N,10] y) <int64[2] parts = {4, 12}> {
            a = Conv<pads=[1,1,1,1]>(x, w1, b1)  r = Relu(a)  p, q = Split<axis=1>(r, parts)
            t = Tanh(q)  c = Concat<axis=1>(t, p)  map = Conv<pads=[1,1,1,1]>(c, w2, b1)
            m = GlobalMaxPool(map)  f = Flatten(m)  y = Gemm(f, w3, b3) }""",
        {"w1": (16, 3, 3, 3), "b1": (16,), "w2": (16, 16, 3, 3), "w3": (16, 10), "b3": (10,)},
        [(2, 3, 96, 96), (1, 3, 96, 96), (5, 3, 40, 56)],
    ),
    "attention": (
        """g (int64[N,L] x) => (float[N,L,64] map, float[N,64] y) <int64[1] last = {2}> {
            i = Unsqueeze(x, last)  e = GatherND(table, i)  q = MatMul(e, w1)
            k = Transpose<perm=[0,2,1]>(e)  s = MatMul(q, k)  p = Softmax(s)  v = MatMul(p, e)
            a = Add(v, e)  map = LayerNormalization(a, scale)
            y = ReduceMax<axes=[1], keepdims=0>(map) }""",
        {"table": (1000, 64), "w1": (64, 64), "scale": (64,)},
        [(1, 32), (1, 33), (4, 100)],
    ),
    "shapes": (
        """g (float[N,L] x) => (float[M,8] map, float[M,8] y) <int64[2] rows = {-1, 8}> {
            n = Size(x)  s = Cast<to=1>(n)  r = Reshape(x, rows)  a = MatMul(r, w1)
            map = Div(a, s)  e = Sin(a)  y = Softmax(e) }""",
        {"w1": (8, 8)},
        [(2, 64), (3, 8), (40, 4000)],
    ),
}


@dataclass
class Subject:
    session: Any
    cases: list[tuple[dict[str, Any], dict[str, Any]]]  # a feed, and its outputs with no replay


def subject(name: str, replay: str) -> Subject:
    text, weights, shapes = MODELS[name]
    generator = np.random.default_rng(0)
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> {text}')
    for weight, shape in weights.items():
        values = generator.standard_normal(shape, np.float32) / 8
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, weight))
    plain = plain_session(model.SerializeToString(), replay="off")
    cases = []
    for index in range(CASES):
        shape = shapes[index % len(shapes)]
        tokens = generator.integers(0, 1000, shape)
        feed = {"x": tokens if name == "attention" else (tokens / 500 - 1).astype(np.float32)}
        cases.append((feed, dict(zip(["map", "y"], plain.run(None, feed), strict=True))))
    return Subject(plain_session(model.SerializeToString(), replay=replay), cases)


def bound_run(session: Any, names: list[str], feed: dict[str, Any]) -> Any:
    """A caller's own IO binding, whose outputs stay on the GPU until they are read."""
    binding = session.io_binding()
    binding.bind_cpu_input("x", feed["x"])
    binding.synchronize_inputs()
    for name in names:
        binding.bind_output(name, "cuda")
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    return binding


def work(subjects: list[Subject], seed: int) -> float:
    """The largest difference. Each output is read only after five more runs."""
    choose, worst, pending = random.Random(seed), 0.0, []
    runs = RUNS // ROUNDS // THREADS
    for run in range(runs):
        each = choose.choice(subjects)
        feed, expected = choose.choice(each.cases)
        names = choose.choice([["map", "y"], ["y", "map"], ["map"], ["y"]])
        bound = choose.random() < 0.05
        got = bound_run(each.session, names, feed) if bound else each.session.run(names, feed)
        pending.append((got, [expected[name] for name in names]))
        while len(pending) > (5 if run < runs - 1 else 0):
            got, wanted = pending.pop(0)
            arrays = got if isinstance(got, list) else got.copy_outputs_to_cpu()
            worst = max(worst, relative_difference(arrays, wanted))
    return worst


def neighbour(started: threading.Event, stop: threading.Event) -> int:
    """How often PyTorch waited for the whole GPU. A wrong result or an error ends the check."""
    import torch

    square, waits = torch.ones(256, 256, device="cuda"), 0
    while not stop.is_set():
        product = square @ square
        torch.cuda.synchronize()
        if product[0, 0].item() != len(square):
            raise RuntimeError("PyTorch got a wrong result")
        waits += 1
        started.set()
    return waits


def check(replay: str) -> bool:
    subjects = [subject(name, replay) for name in MODELS]
    started, stop, memory, worst, levels = threading.Event(), threading.Event(), Memory(), 0.0, []
    with ThreadPoolExecutor(THREADS + 1) as pool:
        waits = pool.submit(neighbour, started, stop)
        try:
            started.wait(60)
            start = memory.megabytes().sum()
            for turn in range(ROUNDS):
                seeds = range(turn * THREADS, (turn + 1) * THREADS)
                worst = max(worst, *pool.map(work, [subjects] * THREADS, seeds))
                levels.append(memory.megabytes().sum() - start)
        finally:
            stop.set()
    replayed = sum(each.session.get_run_counts()["replayed"] for each in subjects)
    grown = ", ".join(f"{level:.0f}" for level in levels)
    print(f"| {replay} | {replayed} of {RUNS} | {worst:.1e} | {waits.result()} | {grown} |")
    return worst <= TOLERANCE and replayed >= RUNS / 2 and levels[-1] - levels[-3] <= GROWTH


def main() -> int:
    parser, kinds = argparse.ArgumentParser(), ["auto", "mapped"]
    parser.add_argument("replay", nargs="*", help=f"default: {' '.join(kinds)}")
    chosen = parser.parse_args().replay or kinds
    if not set(chosen) <= set(kinds):
        parser.error(f"choose from {', '.join(kinds)}")
    print("| `replay` | Replayed | Largest difference | PyTorch's waits | MB gained, by round |")
    print("|---|---|---|---|---|")
    return int(not all([check(replay) for replay in chosen]))


if __name__ == "__main__":
    sys.exit(main())
