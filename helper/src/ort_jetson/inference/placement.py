"""Which provider each node went to, and why, from the log of a verbose session.

ORT offers this nowhere else short of running the model.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from ..manifest import CPU

_HEADING = re.compile(r"(All nodes|Node\(s\)) placed on \[(\w+)\]\. Number of nodes: (\d+)")
_NODE = re.compile(r"VerifyEachNodeIsAssignedToAnEp\] {3}(\w+) \((.*)\)$")
_DECLINED = re.compile(
    r"CUDA kernel not (found in registries|supported\..*?) for Op type: (\w+) node name: (.*)$"
)
_SHAPE = re.compile(r"Force fallback to CPU execution for node: (.*) because the CPU")


@dataclass(frozen=True)
class CpuNode:
    op: str
    name: str
    reason: str  # no-kernel, attributes, shape or unknown


@dataclass(frozen=True)
class Placement:
    nodes: dict[str, int]  # by provider; empty if the log does not say
    on_cpu: list[CpuNode]


def parse(log: str) -> Placement:
    nodes: dict[str, int] = {}
    declined: dict[tuple[str, str], str] = {}
    shapes, on_cpu, provider = set(), [], None
    for line in log.splitlines():
        if match := _HEADING.search(line):
            provider = match[2]
            nodes[provider] = int(match[3])
        elif match := _DECLINED.search(line):
            reason = "no-kernel" if match[1].startswith("found") else "attributes"
            declined[match[2], match[3]] = reason
        elif match := _SHAPE.search(line):
            shapes.add(match[1])
        elif provider == CPU and (match := _NODE.search(line)):
            on_cpu.append((match[1], match[2]))
    if list(nodes) == [CPU]:  # the log lists the nodes only when providers share them
        on_cpu = list(declined)
    return Placement(
        nodes,
        [
            CpuNode(op, name, declined.get((op, name), "shape" if name in shapes else "unknown"))
            for op, name in on_cpu
        ],
    )
