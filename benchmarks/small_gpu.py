"""Speed on an Orin-sized slice of the GPU, memory, start-up, and the cost of changing shapes.

    python benchmarks/small_gpu.py --baseline WHEEL --models DIR

It needs the wheel, ort-jetson, a GPU with nothing else on it, and what networks.py and
gpu_slice.py need. Everything gets ready at once, which takes about 16 cores and 40 GB, and is then
measured in turn. It exits 1 if a figure is missing.
"""

from __future__ import annotations

import argparse
import multiprocessing
import sys
import tempfile
import time
import zipfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import changing_jobs
import gpu_slice
import networks
import small_gpu_report
import steady_jobs
from small_gpu_report import BEFORE, NOW, Key
from turns import Job, Turn

PARTS = ("slice", "whole", "torch", "footprint", "cameras", "speech")


def jobs(options: argparse.Namespace, wheel: str) -> dict[Key, Job]:
    """By the part, the wheel and the subject."""
    folder, names, sms = options.models, options.network, gpu_slice.ORIN_NANO
    found: dict[Key, Job] = {
        ("slice", wheel, ""): partial(steady_jobs.by_ort, folder, names, sms),
        ("whole", wheel, ""): partial(steady_jobs.by_ort, folder, names, 0),
    }
    for name in names:
        found["footprint", wheel, name] = partial(changing_jobs.footprint, folder, name)
        if wheel == NOW:
            found["torch", wheel, name] = partial(steady_jobs.by_torch, name, sms)
    if networks.YOLO in names and wheel == NOW:  # an earlier one may take seconds for each change
        found["cameras", wheel, ""] = partial(changing_jobs.cameras, folder)
    for model in options.speech:
        # An earlier wheel may take seconds for each length.
        count, passes = (50, 3) if wheel == NOW else (1, 2)
        found["speech", wheel, model.stem] = partial(changing_jobs.lengths, model, count, passes)
    return {key: job for key, job in found.items() if key[0] in options.part}


def measure(options: argparse.Namespace, work: Path) -> dict[Key, Any]:
    wheels: dict[str, Path | None] = {NOW: None}
    if options.baseline and options.baseline.is_dir():
        wheels[BEFORE] = options.baseline.absolute()
    elif options.baseline:
        wheels[BEFORE] = work / "baseline"
        with zipfile.ZipFile(options.baseline) as archive:
            archive.extractall(work / "baseline")
    sliced, deadline = gpu_slice.environment(work), time.monotonic() + options.seconds
    turns = {
        key: Turn(job, folder, sliced if key[0] in ("slice", "torch") else None)
        for wheel, folder in wheels.items()
        for key, job in jobs(options, wheel).items()
    }
    results = dict.fromkeys(turns)
    with suppress(KeyboardInterrupt):  # what is measured by then is still shown
        for turn in turns.values():
            turn.wait(deadline)
        for key in sorted(turns, key=lambda key: PARTS.index(key[0])):
            results[key] = turns[key].measure()
            spent = time.monotonic() - deadline + options.seconds
            print(f"{spent:.0f} s:", *key, turns[key].failure or "is measured", file=sys.stderr)
    return results


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--baseline", type=Path, metavar="WHEEL", help="an earlier wheel, or its unpacked folder")
    add("--models", type=Path, metavar="DIR", help="keeps the exports for the next time")
    add(
        "--speech",
        type=Path,
        action="append",
        default=[],
        metavar="MODEL",
        help="a Piper voice, Kokoro, or a Whisper decoder with the inputs ids and audio",
    )
    add("--network", action="append", choices=networks.NAMES, help="default: all")
    add("--part", action="append", choices=PARTS, help="default: all")
    add("--kernels", type=int, default=0, metavar="N", help="list each network's N longest")
    add("--seconds", type=int, default=600, help="to get ready (default: %(default)s)")
    options = parser.parse_args()
    baseline = options.baseline
    if baseline and not (zipfile.is_zipfile(baseline) or (baseline / "onnxruntime").is_dir()):
        parser.error(f"{baseline} is neither a wheel nor a folder that holds onnxruntime")
    for model in options.speech:
        if not model.is_file():
            parser.error(f"there is no {model}")
    options.network, options.part = options.network or networks.NAMES, options.part or PARTS
    return options


def main() -> int:
    options = arguments()
    with tempfile.TemporaryDirectory() as work:
        options.models = Path(options.models or work).absolute()
        options.models.mkdir(parents=True, exist_ok=True)
        with multiprocessing.get_context("spawn").Pool(len(options.network)) as pool:
            pool.map(partial(networks.export_missing, options.models), options.network, 1)
        results = measure(options, Path(work))
    small_gpu_report.show({key: x for key, x in results.items() if x is not None}, options.kernels)
    return int(None in results.values())


if __name__ == "__main__":
    sys.exit(main())
