"""What tuning found, and how it is shown."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, field
from typing import Any

from ..sessions.plans import Plan

_HEADINGS = ("median", "p99", "CPU", "first result", "host", "GPU", "difference")


@dataclass(frozen=True)
class Result:
    plan: Plan
    error: str | None = None  # why it is not used, or was not tried
    median_ms: float | None = None
    p99_ms: float | None = None
    runs: int = 0
    first_seconds: float | None = None  # from before the load
    host_bytes: int | None = None
    gpu_bytes: int | None = None
    difference: float | None = None
    changing_ms: float | None = None  # the median on shapes that change from run to run
    ranged: bool = False  # whether the user has said that they do
    cpu_ms: float | None = None  # of all cores, for one run
    replayed: bool = False  # whether its runs were a CUDA graph

    def cost(self, goal: str) -> float:
        if goal == "memory":
            return (self.host_bytes or 0) + (self.gpu_bytes or 0)
        return (self.median_ms or 0) + (self.changing_ms or 0) * self.ranged

    def to_dict(self) -> dict[str, Any]:
        plan = self.plan
        settings = {
            "name": str(plan),
            "provider": plan.provider,
            "graph": plan.buffers or ("runtime" if self.replayed else None),
            "fp16": plan.halved,
            "options": plan.options,
            "config": plan.config,
        }
        hidden = ("plan", "ranged", "replayed")
        measured = {name: v for name, v in vars(self).items() if name not in hidden}
        return {**settings, **measured}

    def cells(self) -> list[str]:
        if self.median_ms is None:
            return ["-"] * len(_HEADINGS)
        times = [f"{ms or 0:.2f} ms" for ms in (self.median_ms, self.p99_ms, self.cpu_ms)]
        sizes = [
            "-" if n is None else f"{n / 1e6:.0f} MB" for n in (self.host_bytes, self.gpu_bytes)
        ]
        return [*times, f"{self.first_seconds:.1f} s", *sizes, f"{self.difference:.1e}"]


@dataclass(frozen=True)
class Report:
    goal: str
    tolerance: float
    power_mode: str | None
    results: list[Result]  # the first is the untuned session
    winner: Result
    entry: str
    seconds: float
    notes: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)  # the winner, for examples/cpp

    def to_dict(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "results"}
        candidates = [result.to_dict() for result in self.results]
        return {**fields, "winner": str(self.winner.plan), "candidates": candidates}

    def to_text(self) -> str:
        rows = [["  candidate", *_HEADINGS]]
        for result in self.results:
            rows.append([f"{'*' if result is self.winner else ' '} {result.plan}", *result.cells()])
        if any(result.changing_ms for result in self.results):
            times = (f"{r.changing_ms:.2f} ms" if r.changing_ms else "-" for r in self.results)
            for row, cell in zip(rows, ["changing", *times]):
                row.insert(3, cell)
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in rows
        ]
        lines += ["", *(f"{r.plan}: {r.error}" for r in self.results if r.error), *self.notes]
        first, best = self.results[0].changing_ms, self.winner.changing_ms
        if first and best and best > 2 * first and not self.winner.ranged:
            lines.append(
                f"Warning: on changing shapes the winner is {best / first:.0f} times slower than "
                "the first row. If yours change, tune with a range, as MIN:OPTIMAL:MAX."
            )
        lines.append(
            f"Power mode: {self.power_mode or 'not found'}. Tolerance: {self.tolerance:g}."
        )
        lines += [self._verdict(), f"It is stored in {self.entry}"]
        lacking = ", but for the graph," * bool(self.winner.plan.buffers)
        command = shlex.join(["run_model", *self.arguments])
        return "\n".join([*lines, f"A C++ program gets the same{lacking} as in: {command}"])

    def _verdict(self) -> str:
        untuned, best = self.results[0].cost(self.goal), self.winner.cost(self.goal)
        if self.winner is self.results[0]:
            return "No candidate beat the untuned session, which is the winner."
        if self.goal == "memory":
            return f"The winner (*) takes {1 - best / untuned:.0%} less memory than the first row."
        return f"The winner (*) is {untuned / best:.1f} times as fast as the first row."
