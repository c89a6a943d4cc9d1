"""Drives the runner through a suite, and says what failed.

An exported check has this file as its __main__, so it imports none of our modules.
"""

from __future__ import annotations

import argparse
import fnmatch
import importlib.util
import json
import os
import platform
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

SUITE = "suite.json"
GOOD = ("passed", "partial")
# Far above the slowest real run, which is the node tests under QEMU.
TIME_LIMIT_SECONDS = 3600


@dataclass(frozen=True)
class Stage:
    """A folder of cases, and the provider to run them on."""

    folder: str
    provider: str
    # Completes "12 ...", once they pass.
    claim: str
    # Each case's status with PyPI's CPU wheel. Without these, every case must pass.
    reference: dict[str, str] = field(default_factory=dict)
    # Patterns of the cases that ORT's own kernel refuses, with the reason. No wrong value is one.
    excused: dict[str, str] = field(default_factory=dict)


def results(runner: list[str], cases: Path, provider: str) -> dict[str, Any]:
    """Each case's result. A case that ends the process is `crashed`, and the rest still run."""
    names = sorted(path.name for path in cases.iterdir())
    found: list[dict[str, Any]] = []
    while len(found) < len(names):
        command = [*runner, provider, str(cases), str(len(found))]
        try:
            done = subprocess.run(
                command,
                capture_output=True,
                errors="replace",
                cwd=cases.parent,
                timeout=TIME_LIMIT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            hung = {"status": "hung", "detail": f"no end after {TIME_LIMIT_SECONDS} s"}
            return dict.fromkeys(names, hung)
        found += map(json.loads, done.stdout.splitlines())
        if done.returncode or not done.stdout:
            # A crash on the way out counts against the last case.
            found[len(names) - 1 :] = []
            detail = f"exit status {done.returncode}\n{done.stderr[-1500:]}"
            found.append({"status": "crashed", "detail": detail})
        elif len(names) < 10 and "detail" in found[-1]:
            # Why a provider did not load is only in ORT's log, which is short for a few cases.
            found[-1]["detail"] += f"\n{done.stderr[-1500:]}"
    return dict(zip(names, found))


def _counts(statuses: list[str]) -> str:
    return ", ".join(f"{count} {status}" for status, count in Counter(statuses).most_common())


def verdict(stage: Stage, found: dict[str, Any], where: str) -> tuple[str, list[str]]:
    """What to report, and a line for each fault."""
    ours = {name: result["status"] for name, result in found.items()}
    if stage.reference:
        missed = [n for n in ours if stage.reference[n] == "passed" and ours[n] not in GOOD]
        report = (
            f"{len(ours)} {stage.claim} {where}\n"
            f"  PyPI's wheel, CPUExecutionProvider: {_counts(list(stage.reference.values()))}\n"
            f"  this wheel, {stage.provider}: {_counts(list(ours.values()))}"
        )
    else:
        missed = [name for name in ours if ours[name] != "passed"]
        count = f"{len(ours) - len(missed)} of " * bool(missed) + str(len(ours))
        report = f"{count} {stage.claim} on {stage.provider}, {where}"
    for pattern, reason in stage.excused.items():
        refused = [name for name in fnmatch.filter(missed, pattern) if ours[name] == "error"]
        missed = [name for name in missed if name not in refused]
        report += f"\n  {len(refused)} refused, as expected: {reason}" * bool(refused)
    faults = []
    for name in missed:
        detail = " ".join(found[name].get("detail", "some nodes ran on the CPU").split())
        faults.append(f"failed the {name} model on {stage.provider}: {ours[name]}: {detail[:1500]}")
    return report, faults


def faults_of(runner: list[str], folder: Path, stages: list[Stage], where: str) -> list[str]:
    """Reports each stage as it ends."""
    faults: list[str] = []
    for stage in stages:
        found = results(runner, folder / stage.folder, stage.provider)
        report, more = verdict(stage, found, where)
        print(report, flush=True)
        faults += more
        if len(more) == len(found):
            # The provider does not work at all, and the other stages would only repeat that.
            break
    return faults


def _exported(archive: str, folder: Path, gpu: bool) -> list[str]:
    with zipfile.ZipFile(archive) as check:
        suite = json.loads(check.read(SUITE))
        if gpu and all(stage["provider"].startswith("CPU") for stage in suite["stages"]):
            return ["This check uses only the CPU. Export it again, with --gpu."]
        here = f"Python {sys.version_info[0]}.{sys.version_info[1]} on {platform.machine()}"
        if here != suite["needs"]:
            return [f"This check needs {suite['needs']}, and this is {here}. Run it with that."]
        if importlib.util.find_spec("numpy") is None:
            return [f"This check needs NumPy. Run: {sys.executable} -m pip install numpy"]
        check.extractall(folder)
    print(suite["wheel"], flush=True)
    # Beside the runner, the wheel comes before any ONNX Runtime that is installed.
    with zipfile.ZipFile(folder / suite["wheel"]) as wheel:
        wheel.extractall(folder)
    runner = [sys.executable, str(folder / "runner.py")]
    stages = [Stage(**stage) for stage in suite["stages"]]
    return faults_of(runner, folder, stages, "on this machine")


def main() -> int:
    parser = argparse.ArgumentParser(description="Run the wheel in this file on this machine.")
    parser.add_argument("--gpu", action="store_true", help="fail if it was exported without --gpu")
    gpu = parser.parse_args().gpu
    try:
        with tempfile.TemporaryDirectory() as scratch:
            faults = _exported(os.path.abspath(sys.argv[0]), Path(scratch), gpu)
    except (OSError, zipfile.BadZipFile) as error:
        faults = [f"{error}. Copy the file again, or set TMPDIR to a folder with 1 GB free."]
    except KeyboardInterrupt:
        return 130
    for fault in faults:
        print(f"error: {fault}", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
