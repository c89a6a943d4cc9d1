"""Drives the runner through a suite, and says what failed."""

from __future__ import annotations

import argparse
import contextlib
import fnmatch
import functools
import io
import itertools
import json
import os
import subprocess
import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

REGRESSIONS = "regressions"
GOOD = ("passed", "partial")
# The runner's word for placing nodes and running none.
NO_GPU = "no-gpu"
# And for saying what it makes of a differential case, as the referee of another runtime.
OPINION = "opinion"
# How a floor's file spells each good status.
PLACES = {"passed": "gpu", "partial": "cpu"}
FLOOR_HEADING = "# Node tests that are right: wholly on the gpu, or with some node on the cpu.\n"
NO_FAULT = {
    "agreed": "it and the newest release, or else the CPU provider, agree against the reference",
    "refused": "neither it nor the CPU provider runs",
    "excused": "it ends in an error that the table of verdicts lists",
}
SUSPECT = {
    "refuses": "it runs what the newest release refuses",
    "differs": "it is right where the newest release gives other values",
    "runs": "it lacks a kernel that the newest release's CPU provider has",
}
# How many faults of one kind are spelled out.
SHOWN = 3
# A runner with a CUDA context and a network takes about 2 GB, and on a Jetson the GPU has none
# of its own.
MEMORY_PER_JOB = 3 << 30
MOST_JOBS = 16
# Starting a runner costs more than running a few small cases.
CASES_PER_JOB = 10
ENOUGH_FOR_A_SHARE = 100
LEAST_REPLAYED = 0.6


@dataclass(frozen=True)
class Stage:
    """A folder of cases, and the provider to run them on."""

    folder: str
    provider: str
    # Completes "12 ...", once they pass.
    claim: str
    # Each case's status with PyPI's CPU wheel. Without these, every case must pass.
    reference: dict[str, str] = field(default_factory=dict)
    # Patterns of the cases that ORT's own kernel refuses, with words that its error must have.
    excused: list[tuple[str, str]] = field(default_factory=list)
    # The status that each of these cases must reach.
    floor: dict[str, str] = field(default_factory=dict)
    # The cases that are counted apart, and none of which may give a wrong value.
    plain: list[str] = field(default_factory=list)
    # For the differential test: how many cases must run wholly on the provider.
    least: int | None = None
    # For a program: the least share of its cases that must have each of these outcomes.
    shares: dict[str, float] = field(default_factory=dict)
    # Whether nodes are only placed, and whether that is done as well and must give the same.
    without_gpu: bool = False
    also_without_gpu: bool = False

    @property
    def archive(self) -> str:
        """The folder that an exported check packs it in."""
        return self.folder.partition("/")[0]

    @property
    def parts(self) -> list[str]:
        """The names that --part knows it by."""
        first, *others = self.folder.split("/")
        if first == REGRESSIONS:
            return [first, others[0]]
        return ["conformance" if self.reference else first]


def parts_from(text: str) -> list[str]:
    return text.replace(",", " ").lower().split() or [text]


def unknown_part(asked: Iterable[str], known: Collection[str]) -> str:
    """What to say if one of these is not a part of the check."""
    for name in asked:
        if name not in known:
            return f"The check has no part {name!r}. It has: {', '.join(sorted(known))}."
    return ""


def default_jobs() -> int:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(1, min(len(os.sched_getaffinity(0)), memory // MEMORY_PER_JOB, MOST_JOBS))


def jobs_from(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 256):
        raise argparse.ArgumentTypeError(f"{text} is not a number from 1 to 256")
    return int(text)


def _serve(command: list[str], waiting: Iterator[Path], found: dict[str, Any]) -> None:
    """Feeds cases to one runner, and to a new one whenever that ends."""
    for first in waiting:
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = subprocess.Popen(command, **pipes, stderr=log, bufsize=0, cwd=first.parent)
            assert process.stdin and process.stdout
            answers = io.BufferedReader(process.stdout)  # type: ignore[type-var]
            for path in itertools.chain([first], waiting):
                with contextlib.suppress(BrokenPipeError):
                    process.stdin.write(os.fsencode(f"{path}\n"))
                line = answers.readline()
                result = found[name_of(path)] = json.loads(line or "{}")
                if result.pop("last", True):
                    break
            process.stdin.close()
            # A crash on the way out counts against the last case.
            if process.wait() or not result:
                log.seek(0)
                detail = f"exit status {process.returncode}\n{log.read()[-1500:]}"
                result.update(status="crashed", detail=detail)
            answers.close()


def name_of(case: Path) -> str:
    return case.stem if case.suffix == ".json" else case.name


def results(
    runner: list[str], cases: Path, provider: str, *modes: str, jobs: int = 1
) -> dict[str, Any]:
    """Each case's result. A case that ends the process is `crashed`, and the rest still run."""
    paths = sorted(cases.resolve().iterdir())
    waiting, found = iter(paths), dict.fromkeys(map(name_of, paths))
    with ThreadPoolExecutor(jobs) as pool:
        command = [*runner, provider, *modes]
        served = [pool.submit(_serve, command, waiting, found) for _ in range(jobs)]
        try:
            for job in served:
                job.result()
        finally:
            # After Ctrl-C, no runner takes another case.
            paths.clear()
    return found


def _counts(statuses: list[str]) -> str:
    return ", ".join(f"{count} {status}" for status, count in Counter(statuses).most_common())


def _fault(stage: Stage, name: str, result: dict[str, Any]) -> str:
    on_cpu = [node for node in result.get("nodes", []) if node.startswith("CPU")]
    detail = " ".join(result.get("detail", f"some nodes are on the CPU: {on_cpu}").split())
    return f"failed the {name} model on {stage.provider}: {result['status']}: {detail[:1500]}"


def _against_pypi(stage: Stage, ours: dict[str, str], where: str) -> tuple[str, list[str]]:
    missed = [n for n in ours if stage.reference[n] == "passed" and ours[n] not in GOOD]
    # PyPI's wheel does not load the newest, and so has no result to fall short of.
    unheard = [name for name in stage.plain if stage.reference[name] == "error"]
    missed += [name for name in unheard if ours[name] in ("wrong", "crashed")]
    report = (
        f"{len(ours)} {stage.claim} {where}\n"
        f"  PyPI's wheel, CPUExecutionProvider: {_counts(list(stage.reference.values()))}\n"
        f"  this wheel, {stage.provider}: {_counts(list(ours.values()))}"
    )
    if plain := Counter(ours[name] for name in stage.plain):
        report += (
            f"\n  of the {len(stage.plain)} plain ones, {plain['passed']} are right and wholly on "
            f"it, and {plain['passed'] + plain['partial']} are right on any provider"
        )
    return report, missed


def _is_excused(stage: Stage, name: str, result: dict[str, Any]) -> bool:
    return result["status"] == "error" and any(
        fnmatch.fnmatchcase(name, pattern) and words in result["detail"]
        for pattern, words in stage.excused
    )


def _differential(stage: Stage, found: dict[str, Any], where: str) -> tuple[str, list[str]]:
    found = {
        name: {**result, "status": "excused"} if _is_excused(stage, name, result) else result
        for name, result in found.items()
    }
    by_status: dict[str, dict[str, list[str]]] = {}
    wholly: Counter[str] = Counter()
    for name, result in found.items():
        operator = name.partition("-")[0]
        for status in filter(None, (result["status"], result.get("newest"))):
            by_status.setdefault(status, {}).setdefault(operator, []).append(name)
        wholly[operator] += result.get("nodes") == [] and result["status"] in ("passed", "agreed")
    total = sum(wholly.values())
    report = (
        f"{len(found)} {stage.claim} {where}: {_counts([r['status'] for r in found.values()])}\n"
        f"  {total} ran wholly on {stage.provider} with no fault"
    )
    for status, meaning in {**NO_FAULT, **SUSPECT}.items():
        listed = [f"{op} {len(names)}" for op, names in by_status.get(status, {}).items()]
        report += f"\n  {meaning}: {', '.join(listed)}" * bool(listed)
    faults = []
    for status in sorted(by_status.keys() - {*GOOD, *NO_FAULT, *SUSPECT}):
        for operator, names in by_status[status].items():
            faults += [_fault(stage, name, found[name]) for name in names[:SHOWN]]
            faults += [f"{len(names) - SHOWN} more {operator} cases: {status}"] * (
                len(names) > SHOWN
            )
    if total < (stage.least or 0):
        faults.append(f"only {total} cases ran wholly on {stage.provider}, and {stage.least} must")
    absent = [operator for operator, count in wholly.items() if not count]
    if absent and not stage.provider.startswith("CPU"):
        faults.append(f"no case of these ran wholly on {stage.provider}: {', '.join(absent)}")
    return report, faults


def _idle(stage: Stage, found: dict[str, Any]) -> list[str]:
    """A program whose cases miss what it is about would otherwise pass."""
    counts = Counter(result.get("outcome") for result in found.values())
    return [
        f"only {counts[outcome]} of {len(found)} {stage.archive} cases were {outcome}, "
        f"and {share:.0%} must be"
        for outcome, share in stage.shares.items()
        if len(found) >= ENOUGH_FOR_A_SHARE and counts[outcome] < share * len(found)
    ]


def replays(stage: Stage, found: dict[str, Any]) -> tuple[str, list[str]]:
    """How many cases also ran as a CUDA graph. A wheel that replayed none would otherwise pass."""
    counts = Counter(result["replay"] for result in found.values() if result.get("replay"))
    total, replayed = sum(counts.values()), counts.pop("replayed", 0)
    report = f"  {replayed} of {total} also replayed, on new values" * bool(total)
    faults = [
        f"{name} does not replay, because {result['replay']}"
        for name, result in found.items()
        if result.get("replay", "").startswith(("a replay differs", "CUDA failure"))
    ]
    if total >= ENOUGH_FOR_A_SHARE and replayed < total * LEAST_REPLAYED:
        reasons = _counts(list(counts.elements()))[:1000]
        faults.append(f"only {replayed} of {total} {stage.archive} cases replayed: {reasons}")
    return report, faults


def verdict(stage: Stage, found: dict[str, Any], where: str) -> tuple[str, list[str]]:
    """What to report, and a line for each fault."""
    if stage.least is not None:
        return _differential(stage, found, where)
    ours = {name: result["status"] for name, result in found.items()}
    if stage.reference:
        report, missed = _against_pypi(stage, ours, where)
    else:
        missed = [name for name in ours if ours[name] not in ("passed", stage.floor.get(name))]
        count = f"{len(ours) - len(missed)} of " * bool(missed) + str(len(ours))
        report = f"{count} {stage.claim} on {stage.provider}, {where}"
        outcomes = [result["outcome"] for result in found.values() if "outcome" in result]
        report += f": {_counts(outcomes)}" * bool(outcomes)
    for pattern, words in stage.excused:
        errors = [name for name in fnmatch.filter(missed, pattern) if ours[name] == "error"]
        refused = [name for name in errors if words in found[name].get("detail", "")]
        missed = [name for name in missed if name not in refused]
        report += f"\n  {len(refused)} refused, as expected: {words}" * bool(refused)
    missed += [n for n in ours if n in stage.floor and ours[n] not in ("passed", stage.floor[n])]
    faults = [_fault(stage, name, found[name]) for name in dict.fromkeys(missed)]
    return report, faults + _idle(stage, found) + [
        f"the floor names {n}, which is no case" for n in stage.floor if n not in ours
    ]


def same_placement(found: dict[str, Any], placed: dict[str, Any]) -> tuple[str, list[str]]:
    """Sets the placement on the GPU against that with none, for each model that loaded there."""
    loaded = [name for name in found if "nodes" in found[name]]
    others = [name for name in loaded if placed[name].get("nodes") != found[name]["nodes"]]
    faults = [
        f"with no GPU, {name} is placed otherwise: {placed[name]}, not {found[name]['nodes']}"
        for name in others[:SHOWN]
    ]
    return f"  with no GPU, {len(loaded) - len(others)} of {len(loaded)} get the same nodes", faults


def floor_lines(stage: Stage, found: dict[str, Any]) -> list[str]:
    good = {name: result["status"] for name, result in found.items() if result["status"] in GOOD}
    return [f"{stage.folder} {name} {PLACES[good[name]]}\n" for name in sorted(good)]


def faults_of(
    runner: list[str],
    folder: Path,
    stages: list[Stage],
    where: str,
    jobs: int | None = None,
    new_floor: Path | None = None,
) -> Iterator[str]:
    """Reports each stage and gives its faults as it ends, so a run that is cut short has them."""
    lines = [FLOOR_HEADING]
    for stage in stages:
        cases = folder / stage.folder
        useful = min(jobs or default_jobs(), 1 + len(os.listdir(cases)) // CASES_PER_JOB)
        start = functools.partial(results, runner, cases, stage.provider, jobs=useful)
        found = start(NO_GPU) if stage.without_gpu else start()
        report, more = verdict(stage, found, where)
        replayed, unfaithful = replays(stage, found)
        print(f"{report}\n{replayed}".rstrip(), flush=True)
        yield from [*more, *unfaithful]
        if (
            more
            and stage.folder == "basic"
            and all("detail" in result for result in found.values())
        ):
            # The provider does not work at all, and the other stages would only repeat that.
            return
        if stage.also_without_gpu:
            report, more = same_placement(found, start(NO_GPU))
            print(report, flush=True)
            yield from more
        lines += floor_lines(stage, found) if stage.reference else []
    if new_floor:
        new_floor.write_text("".join(lines))
        print(f"Wrote {new_floor}", flush=True)
