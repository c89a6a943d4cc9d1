"""How much memory this process has taken since its CUDA context was empty."""

from __future__ import annotations

import ctypes
import re
from pathlib import Path

from ..inference.replay.cuda import WORD, Cuda


class Meter:
    """The GPU's figure is for the whole device, so another program's changes count too."""

    def __init__(self, cuda: Cuda) -> None:
        self._cuda, self._start = cuda, self._levels(cuda)

    def read(self) -> tuple[int, int]:
        """The bytes on the host and on the GPU."""
        host, gpu = (now - start for now, start in zip(self._levels(self._cuda), self._start))
        return max(host, 0), max(gpu, 0)

    @staticmethod
    def _levels(cuda: Cuda) -> tuple[int, int]:
        resident = _bytes("/proc/self/status", "VmRSS")
        if cuda.integrated:
            # There is one memory, and the driver's count of it includes the page cache.
            taken = -_bytes("/proc/meminfo", "MemAvailable")
            return resident, taken - resident + _bytes("/proc/self/status", "RssFile")
        total = WORD()
        with cuda:
            return resident, -cuda.get("cuMemGetInfo_v2", ctypes.addressof(total))


def _bytes(file: str, field: str) -> int:
    found = re.search(rf"^{field}:\s*(\d+) kB", Path(file).read_text(errors="replace"), re.M)
    return int(found[1]) << 10 if found else 0
