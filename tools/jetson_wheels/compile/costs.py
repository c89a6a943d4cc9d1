"""What each job cost, and the report that sums it by part."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..spec import targets


@dataclass(frozen=True)
class Cost:
    seconds: float
    memory_mb: int


def part_of(output: str) -> str:
    parts = targets.tables()["parts"]
    return str(next(name for name, part in parts.items() if re.search(part["pattern"], output)))


def guess(output: str) -> Cost:
    part = targets.tables()["parts"][part_of(output)]
    return Cost(part["seconds"], part["memory_mb"])


def measured(folder: Path) -> dict[str, Cost]:
    """The last real run of each job. A ccache hit is not one."""
    path = folder / "costs.jsonl"
    # A kill can cut a row short.
    rows = re.findall(r"^\[[^][]*\]$", path.read_text(), re.M) if path.exists() else []
    return {output: Cost(seconds, peak) for output, seconds, peak in map(json.loads, rows)}


def report(folder: Path, outputs: Iterable[str]) -> str:
    known = measured(folder)
    by_part: dict[str, list[Cost]] = {}
    for output in outputs:
        if output in known:
            by_part.setdefault(part_of(output), []).append(known[output])
    rows = sorted(by_part.items(), key=lambda row: -sum(cost.seconds for cost in row[1]))
    rows.append(("total", [cost for _, costs in rows for cost in costs]))
    lines = [
        f"{'Compiled in this build folder':<30} {'Jobs':>5} {'CPU-minutes':>12} {'Peak MB':>8}"
    ]
    for name, costs in rows:
        minutes = sum(cost.seconds for cost in costs) / 60
        peak = max((cost.memory_mb for cost in costs), default=0)
        lines.append(f"{name:<30} {len(costs):>5} {minutes:>12.1f} {peak:>8}")
    return "\n".join(lines) + "\n"
