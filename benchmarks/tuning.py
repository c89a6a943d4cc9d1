"""What `ort-jetson tune` gains on this machine's GPU, for five networks, from NumPy to NumPy.

    python benchmarks/tuning.py BASELINE.whl

"Plain" is an InferenceSession with CUDA's defaults on the baseline wheel, and "tuned" is
`session()` on the installed one. It needs ort-jetson, what networks.py needs, and a GPU that
nothing else is using. Exports, compiles and tuning for speed share the cores, and every figure
comes from a process that has the GPU to itself. It exits 1 if an output differs.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import networks

import ort_jetson
from ort_jetson.inference.compare import relative_difference
from ort_jetson.inference.replay.cuda import Cuda
from ort_jetson.tune import FP16_TOLERANCE
from ort_jetson.tune.memory import Meter

# Each way's batch size, and its options for `tune`. The budgets bound the whole run.
WAYS = {
    "fp32": (1, ["--budget=120"]),
    "fp16": (1, ["--budget=120", "--fp16"]),
    "fp16, busy": (32, ["--budget=120", "--fp16"]),
    "memory": (1, ["--budget=30", "--goal=memory"]),
}
BATCHES = (1, 32)
SPAWN = multiprocessing.get_context("spawn")


@dataclass(frozen=True)
class Figures:
    ms: float
    memory: int  # host plus GPU, above an empty CUDA context
    output: Any


def median_ms(run: Callable[[], object]) -> float:
    times: list[float] = []
    end = time.perf_counter() + 0.5
    while len(times) < 15 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times[5:]) * 1000


def model_path(folder: Path, name: str, batch: int) -> Path:
    return folder / f"{networks.NAMES.index(name)}-{batch}.onnx"


def compiled(name: str, batch: int, ready: Any, turn: Any) -> float:
    """torch.compile with CUDA graphs, in fp16 and channels-last."""
    try:
        import torch

        torch.set_num_threads(1)
        torch.backends.cudnn.benchmark = True
        module = networks.module(name).eval().cuda().half().to(memory_format=torch.channels_last)
        model, x = torch.compile(module, mode="reduce-overhead"), networks.sample(name, batch)

        def run() -> object:
            with torch.inference_mode():
                given = torch.from_numpy(x).cuda()
                if name == networks.BERT:
                    return model(given).last_hidden_state.float().cpu().numpy()
                image = given.half().contiguous(memory_format=torch.channels_last)
                return model(image).float().cpu().numpy()

        for _ in range(4):
            run()
    finally:
        ready.wait()
    with turn:
        return median_ms(run)


def export_and_compile(folder: Path, names: list[str], torch: bool) -> dict[tuple[str, int], float]:
    pairs = [(name, batch) for name in names for batch in BATCHES]
    rivals = [pair for pair in pairs if torch and pair[0] != networks.YOLO]
    with (
        SPAWN.Manager() as shared,
        SPAWN.Pool(len(pairs) + len(rivals), maxtasksperchild=1) as pool,
    ):
        ready, turn = shared.Barrier(len(rivals) + 1), shared.Lock()
        times = pool.starmap_async(compiled, [(*pair, ready, turn) for pair in rivals], 1)
        exports = [(name, None, model_path(folder, name, batch), batch) for name, batch in pairs]
        pool.starmap(networks.export, exports, 1)
        ready.wait()
        return dict(zip(rivals, times.get(), strict=True))


def tune(folder: Path, name: str, way: str) -> dict[str, Any]:
    batch, options = WAYS[way]
    # A way's result would replace that of another with the same model and precision.
    cache = folder / ("memory" if way == "memory" else "speed")
    command = [sys.executable, "-m", "ort_jetson", "tune", str(model_path(folder, name, batch))]
    command += ["--json", f"--cache={cache}", *options]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{name} cannot be tuned:\n{done.stderr}")
    return {**json.loads(done.stdout), "cache": cache}


def _measure(path: Path, x: Any, baseline: Path | None, cache: Path, fp16: bool) -> Figures:
    if baseline:
        sys.path.insert(0, str(baseline))
    import onnxruntime

    meter = Meter(Cuda(0))
    if baseline:
        session = onnxruntime.InferenceSession(path, providers=["CUDAExecutionProvider"])
    else:
        session = ort_jetson.session(path, fp16=fp16, cache=cache)
    if session.get_providers()[0] == "CPUExecutionProvider":
        raise RuntimeError(f"{onnxruntime.__file__} did not start on the GPU")
    feed = {session.get_inputs()[0].name: x}
    ms = median_ms(lambda: session.run(None, feed))
    return Figures(ms, sum(meter.read()), session.run(None, feed)[0])


def measure(folder: Path, name: str, batch: int, cache: Path | None, fp16: bool) -> Figures:
    """In a new process. Without a cache, it is the baseline's plain session."""
    baseline = None if cache else folder / "baseline"
    task = (model_path(folder, name, batch), networks.sample(name, batch), baseline, cache, fp16)
    with SPAWN.Pool(1) as pool:
        return pool.apply(_measure, task)


def summarise(
    plain: dict[tuple[str, int], Figures],
    tuned: dict[tuple[str, str], Figures],
    rivals: dict[tuple[str, int], float],
    seconds: float,
) -> None:
    def pairs(way: str) -> list[tuple[str, Figures, Figures]]:
        return [(n, plain[n, WAYS[way][0]], got) for (n, w), got in tuned.items() if w == way]

    mean = statistics.geometric_mean
    gains = {way: [old.ms / new.ms for _, old, new in pairs(way)] for way in list(WAYS)[:3]}
    print("\n| Tuned | Geometric mean |\n|---|---|")
    for way, each in gains.items():
        print(f"| Against plain, batch {WAYS[way][0]}, {way[:4]} | {mean(each):.2f} times |")
    for way in ("fp16", "fp16, busy") if rivals else ():
        batch = WAYS[way][0]
        each = [rivals[n, batch] / new.ms for n, _, new in pairs(way) if (n, batch) in rivals]
        print(f"| Against torch.compile, batch {batch}, without YOLO | {mean(each):.2f} times |")
    print(f"| The worst single network | {min(map(min, gains.values())):.2f} times |")
    saved = 1 - mean(new.memory / old.memory for _, old, new in pairs("memory"))
    print(f"| Host plus GPU memory, --goal memory | {saved:.0%} less |")
    print(f"| The longest tuning, beside others | {seconds:.0f} s |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("baseline", type=Path, help="the wheel that plain sessions run on")
    parser.add_argument("--network", action="append", choices=networks.NAMES, help="default: all")
    parser.add_argument("--no-torch", action="store_true", help="leave torch.compile out")
    options = parser.parse_args()
    if not zipfile.is_zipfile(options.baseline):
        parser.error(f"{options.baseline} is not a wheel")
    names, right = options.network or networks.NAMES, True
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        with zipfile.ZipFile(options.baseline) as wheel:
            wheel.extractall(folder / "baseline")
        rivals = export_and_compile(folder, names, not options.no_torch)
        # Tunings that share a cache take turns for their timings. Memory needs a quiet GPU.
        jobs = [(name, way) for way in reversed(WAYS) for name in names if way != "memory"]
        with ThreadPoolExecutor(8) as pool:
            reports = dict(zip(jobs, pool.map(lambda job: tune(folder, *job), jobs), strict=True))
        reports.update({(name, "memory"): tune(folder, name, "memory") for name in names})
        plain = {(n, b): measure(folder, n, b, None, False) for n in names for b in BATCHES}
        tuned = {}
        print("| Network | Batch | Winner | Plain | Tuned | torch.compile | Memory | Difference |")
        print("|---|---|---|---|---|---|---|---|")
        for (name, way), report in reports.items():
            batch, fp16 = WAYS[way][0], "--fp16" in WAYS[way][1]
            old, new = plain[name, batch], measure(folder, name, batch, report["cache"], fp16)
            tuned[name, way], difference = new, relative_difference(new.output, old.output)
            right &= difference <= FP16_TOLERANCE
            rival = f"{rivals[name, batch]:.2f} ms" if fp16 and (name, batch) in rivals else ""
            print(
                f"| {name} | {batch} | {report['winner']} | {old.ms:.2f} ms | {new.ms:.2f} ms "
                f"| {rival} | {old.memory >> 20} to {new.memory >> 20} MiB | {difference:.1e} |",
                flush=True,
            )
    summarise(plain, tuned, rivals, max(report["seconds"] for report in reports.values()))
    return int(not right)


if __name__ == "__main__":
    sys.exit(main())
