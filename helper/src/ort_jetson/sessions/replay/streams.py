"""A stream that can be captured without harm to the program's other threads.

While an ordinary stream is captured, any thread that waits for the whole GPU gets an error. IO
binding and PyTorch both do that. A green context's stream is free of this.
"""

from __future__ import annotations

import ctypes
import sys
from contextlib import suppress

from ...board import driver
from ...engines.notes import Notes
from ...placement import survey
from ...runtime import neighbours
from ...system import child
from ...system.errors import ProviderError
from . import threads
from .cuda import THREAD_LOCAL, Cuda

# From cuda.h
_NON_BLOCKING, _SM_RESOURCE, _DEFAULT_STREAM, _RESOURCE_BYTES = 1, 1, 1, 1024


def choices(device_id: int, notes: Notes) -> list[bool]:
    """For each kind of stream that is safe now, whether it is green. Raises if none is.

    Call this from the thread that wants the session.
    """
    library = neighbours.other_cuda_user()
    alone = len(sys._current_frames()) == 1 and not library
    if safe := [True] * green_isolates(device_id, notes) + [False] * alone:
        return safe
    who = f"threads of {library}" if library else "the program's other threads"
    raise ProviderError(
        f"no CUDA graph: with this driver, recording one could make {who} fail on the GPU. "
        "Make the session before they start."
    )


def create(cuda: Cuda, green: bool) -> tuple[int, list[tuple[str, int]]]:
    """The stream, and the calls that end it, for `Cuda.release`."""
    if not green:
        stream = cuda.get("cuStreamCreate", _NON_BLOCKING)
        return stream, [("cuStreamDestroy_v2", stream)]
    every_sm = ctypes.create_string_buffer(_RESOURCE_BYTES)
    cuda.call("cuDeviceGetDevResource", cuda.device, ctypes.addressof(every_sm), _SM_RESOURCE)
    description = cuda.get("cuDevResourceGenerateDesc", ctypes.addressof(every_sm), 1)
    context = cuda.get("cuGreenCtxCreate", description, cuda.device, _DEFAULT_STREAM)
    stream = cuda.get("cuGreenCtxStreamCreate", context, _NON_BLOCKING, 0)
    return stream, [("cuStreamDestroy_v2", stream), ("cuGreenCtxDestroy", context)]


def green_isolates(device_id: int, notes: Notes) -> bool:
    """NVIDIA does not promise it, so it is tried once for each driver, where it can harm nobody."""
    gpu = driver.query(device_id)
    key = ["green context", gpu.cuda, gpu.name, gpu.sm]
    known = notes.get(key)
    if known is None and survey.can_start_python():
        with suppress(OSError):
            known = child.call(_try_green, device_id, timeout=60).value
            notes.put(key, known)
    return known is True


def _try_green(device_id: int) -> bool:
    """In a child."""
    cuda = Cuda(device_id)

    def wait_for_the_gpu() -> None:
        with cuda:
            cuda.call("cuCtxSynchronize")

    with cuda:
        memory = cuda.get("cuMemAlloc_v2", 1)
        try:
            stream, _ = create(cuda, green=True)
            cuda.call("cuStreamBeginCapture_v2", stream, THREAD_LOCAL)
            cuda.call("cuMemsetD8Async", memory, 0, 1, stream)
            threads.apart(wait_for_the_gpu)
            graph = cuda.get("cuStreamEndCapture", stream, at=1)
            cuda.call("cuGraphLaunch", cuda.get("cuGraphInstantiateWithFlags", graph, 0), stream)
            cuda.call("cuStreamSynchronize", stream)
        except (ProviderError, AttributeError):  # an older driver lacks the functions
            return False
    return True
