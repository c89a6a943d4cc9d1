"""A plain session's speed, memory and use of the CPU, on this machine's whole GPU.

    python benchmarks/plain.py --baseline WHEEL --headers DIR --models DIR

It needs the wheel, ort-jetson, a GPU with nothing else on it, and what networks.py needs. With
`--headers`, the folder of onnxruntime_cxx_api.h, it also builds examples/cpp with g++ and times it.
It exits 1 if a figure is missing.
"""

from __future__ import annotations

import argparse
import importlib.util
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from functools import partial
from pathlib import Path

import networks
import plain_jobs
from small_gpu_report import BEFORE, NOW, table
from turns import Job, Turn

TITLES = {
    "python": "From NumPy to NumPy, in ms",
    "cpp": "From C++, in ms",
    "worst": "Speed against replay off",
    "chat": "A token, in ms",
    "memory": "Four networks in one process, in MB above an empty CUDA context",
    "loading": "Loading a model of 1 GB, as a share of its size",
    "cores": "The CPU",
}


def from_cpp(models: Path, headers: Path, work: Path) -> plain_jobs.Figures:
    """Builds the example against the C library of the wheel that Python would import."""
    spec = importlib.util.find_spec("onnxruntime")
    assert spec and spec.origin
    folder = Path(tempfile.mkdtemp(dir=work))
    for library in Path(spec.origin).parent.glob("capi/libonnxruntime*"):
        name = "libonnxruntime.so.1" if "_providers_" not in library.name else library.name
        (folder / name).symlink_to(library)
    source, program = Path(__file__).parents[1] / "examples/cpp/run_model.cc", folder / "run_model"
    flags = ["-O2", "-std=c++17", f"-I{headers}", f"-Wl,-rpath,{folder}", "-o", str(program)]
    subprocess.run(["g++", *flags, source, folder / "libonnxruntime.so.1"], check=True)

    def median(name: str) -> float:
        command = [str(program), str(networks.file(models, name)), "--runs=300"]
        return float(subprocess.check_output(command, text=True).split()[-2])

    return lambda: {name: median(name) for name in networks.NAMES}


def jobs(options: argparse.Namespace, work: Path, wheel: str) -> dict[str, Job]:
    found: dict[str, Job] = {
        "python": partial(plain_jobs.speed, options.models),
        "memory": partial(plain_jobs.memory, options.models),
        "loading": partial(plain_jobs.loading, work),
        "cores": plain_jobs.cores,
    }
    if options.headers:
        found["cpp"] = partial(from_cpp, options.models, options.headers, work)
    if wheel == NOW:
        found |= {"worst": plain_jobs.worst, "chat": partial(plain_jobs.chat, work)}
    return {part: job for part, job in found.items() if part in options.part}


def show(part: str, now: dict[str, float], before: dict[str, float]) -> None:
    if not before:
        table(TITLES[part], ["", "Now"], now.items())
    elif part in ("python", "cpp"):
        rows = [[name, before[name], ms, before[name] / ms] for name, ms in now.items()]
        mean = statistics.geometric_mean(before[name] / ms for name, ms in now.items())
        table(
            TITLES[part], ["", "Before", "Now", "Gain"], [*rows, ["Geometric mean", "", "", mean]]
        )
    else:
        table(TITLES[part], ["", "Before", "Now"], ([n, before[n], x] for n, x in now.items()))


def measure(options: argparse.Namespace, work: Path) -> bool:
    wheels: dict[str, Path | None] = {NOW: None}
    if options.baseline:
        wheels[BEFORE] = work / "baseline"
        with zipfile.ZipFile(options.baseline) as archive:
            archive.extractall(work / "baseline")
    turns = {
        (part, wheel): Turn(job, folder)
        for wheel, folder in wheels.items()
        for part, job in jobs(options, work, wheel).items()
    }
    deadline = time.monotonic() + 600
    for turn in turns.values():
        turn.wait(deadline)
    for part in TITLES:
        found = {wheel: turn.measure() for (each, wheel), turn in turns.items() if each == part}
        show(part, found.get(NOW) or {}, found.get(BEFORE) or {})
        sys.stdout.flush()
    for key, turn in turns.items():
        if turn.failure:
            print(*key, turn.failure, file=sys.stderr)
    return not any(turn.failure for turn in turns.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--baseline", type=Path, metavar="WHEEL", help="an earlier wheel")
    add("--headers", type=Path, metavar="DIR", help="ONNX Runtime's C++ headers")
    add("--models", type=Path, metavar="DIR", help="keeps the exports for the next time")
    add("--part", action="append", choices=TITLES, help="default: all")
    options = parser.parse_args()
    if options.baseline and not zipfile.is_zipfile(options.baseline):
        parser.error(f"{options.baseline} is not a wheel")
    options.part = options.part or list(TITLES)
    with tempfile.TemporaryDirectory() as work:
        options.models = Path(options.models or work).absolute()
        options.models.mkdir(parents=True, exist_ok=True)
        with multiprocessing.get_context("spawn").Pool(len(networks.NAMES)) as pool:
            names = networks.NAMES if {"python", "cpp", "memory"} & set(options.part) else []
            exports = pool.map_async(partial(networks.export_missing, options.models), names)
            if "loading" in options.part:
                plain_jobs.write_large(Path(work))
            exports.get()
        return int(not measure(options, Path(work)))


if __name__ == "__main__":
    sys.exit(main())
