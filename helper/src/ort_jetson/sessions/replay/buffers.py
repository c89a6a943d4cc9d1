"""The fixed memory that a graph reads or writes, and the ways to and from a NumPy array."""

from __future__ import annotations

import ctypes
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ..plans import MAPPED
from .cuda import Cuda

if TYPE_CHECKING:
    from numpy.typing import NDArray

_DEVICE_MAP = 2  # CU_MEMHOSTALLOC_DEVICEMAP


class Buffer:
    """One tensor. What it allocates is added to `cleanup`, for `Cuda.release`."""

    def __init__(
        self, cuda: Cuda, stream: int, like: NDArray[Any], kind: str, cleanup: list[tuple[str, int]]
    ) -> None:
        import numpy

        self._cuda, self._stream, self._mapped = cuda, stream, kind == MAPPED
        self.shape, self.dtype, self._bytes = like.shape, like.dtype, like.nbytes
        size = max(like.nbytes, 1)
        self._host = cuda.get("cuMemHostAlloc", size, _DEVICE_MAP)
        cleanup.append(("cuMemFreeHost", self._host))
        memory = memoryview((ctypes.c_char * size).from_address(self._host))
        self._staged = numpy.frombuffer(memory, like.dtype, like.size).reshape(like.shape)
        if self._mapped:
            self.address = cuda.get("cuMemHostGetDevicePointer_v2", self._host, 0)
        else:
            self.address = cuda.get("cuMemAlloc_v2", size)
            cleanup.append(("cuMemFree_v2", self.address))

    def accept(self, value: Any) -> Any:
        """The value as an array, or None if it does not fit. ORT converts a list, and no array."""
        import numpy

        if isinstance(value, list):
            with suppress(ValueError, TypeError, OverflowError):
                value = numpy.array(value, self.dtype)
        array = isinstance(value, numpy.ndarray)
        return value if array and value.shape == self.shape and value.dtype == self.dtype else None

    def holds(self, address: int) -> bool:
        return self.address <= address < self.address + self._bytes

    def send(self, array: NDArray[Any]) -> None:
        self._staged[...] = array
        self._copy("HtoD", self.address, self._host)

    def fetch(self) -> None:
        """Start what `take` needs. The stream must be waited for in between."""
        self._copy("DtoH", self._host, self.address)

    def take(self) -> NDArray[Any]:
        """An array that is the caller's alone."""
        return self._staged.copy()

    def _copy(self, way: str, target: int, source: int) -> None:
        if self._bytes and not self._mapped:
            self._cuda.call(f"cuMemcpy{way}Async_v2", target, source, self._bytes, self._stream)
