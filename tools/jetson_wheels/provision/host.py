"""What the machine that runs the build has to offer."""

import math
import os
import platform
from dataclasses import dataclass
from pathlib import Path

from ort_jetson.board.machine import Machine, detect

GB = 1 << 30


@dataclass(frozen=True)
class Host:
    arch: str
    cores: int
    # Bytes that the build may use: free memory, within any cgroup limit.
    memory: int
    # Free swap on disk. zram is compressed memory, so it adds little and is not counted.
    swap: int
    zram: int
    machine: Machine
    root: Path = Path("/")

    @property
    def has_gpu(self) -> bool:
        """`docker build` has a JetPack's libraries, but neither its driver nor its devices."""
        nodes = ("dev/nvidiactl", "dev/nvhost-gpu", "dev/nvgpu")
        return any((self.root / node).exists() for node in nodes)


def _cgroup_values(root: Path, v2_file: str, v1_controller: str, v1_file: str) -> list[list[str]]:
    """The words of a limit file in this process's cgroup and in each one above it."""
    values = []
    membership = root / "proc/self/cgroup"
    for row in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = row.split(":", 2)
        if controllers and v1_controller not in controllers.split(","):
            continue
        top = root / "sys/fs/cgroup" / controllers
        inner = Path(group.lstrip("/"))
        for folder in (inner, *inner.parents):
            path = top / folder / (v1_file if controllers else v2_file)
            if path.exists():
                values.append(path.read_text().split())
    return values


def _cores(root: Path) -> int:
    quotas = _cgroup_values(root, "cpu.max", "cpu", "cpu.cfs_quota_us")
    # The period is 100 ms unless the file says otherwise.
    shares = [
        math.ceil(int(q[0]) / int(q[1] if q[1:] else 100000)) for q in quotas if q[0].isdigit()
    ]
    return min([len(os.sched_getaffinity(0)), *shares])


def _memory(root: Path) -> int:
    rows = dict(row.split(":") for row in (root / "proc/meminfo").read_text().splitlines())
    limits = _cgroup_values(root, "memory.max", "memory", "memory.limit_in_bytes")
    available = int(rows["MemAvailable"].split()[0]) * 1024
    return min([available, *(int(limit[0]) for limit in limits if limit[0].isdigit())])


def _swap(root: Path, *, zram: bool) -> int:
    table = root / "proc/swaps"
    rows = [row.split() for row in table.read_text().splitlines()[1:]] if table.exists() else []
    return sum((int(r[2]) - int(r[3])) * 1024 for r in rows if ("/zram" in r[0]) == zram)


def inspect(root: Path = Path("/"), arch: str | None = None) -> Host:
    return Host(
        arch=arch or platform.machine(),
        cores=_cores(root),
        memory=_memory(root),
        swap=_swap(root, zram=False),
        zram=_swap(root, zram=True),
        machine=detect(root),
        root=root,
    )
