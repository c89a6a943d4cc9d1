"""Repeats a small case along each axis, until a kernel needs more than 65,535 blocks for it.

Where two and three copies of the inputs give as many copies of the outputs, any number must.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..sessions import CPU, CUDA, LASTING_FAULT, open_session, whole_message

CLAIM = "operators are right on an axis longer than a grid's, or say that they cannot be"
PROVIDERS = (CUDA,)
SHORT = 720
# The longer is past 65,535 tiles of 32.
LENGTHS = (2_100_000, 66_000)
MOST_ELEMENTS = 40_000_000
# Its attention compares each token with every other, so it gets only the shorter length.
QUADRATIC = "FusedProjections"
LIMITS = (
    "A size is outside what this CUDA kernel can launch",
    "takes tensors of up to",
    "Failed to allocate memory",
    "NOT_SUPPORTED",
    "GroupNorm in CUDA does not support the input",
)


def _repeated(array: Any, axis: int | None, times: int) -> Any:
    return array if axis is None else np.tile(array, [times] + [1] * (array.ndim - 1 - axis))


def _choices(feeds: dict[str, Any], axis: int) -> Iterator[dict[str, int]]:
    """Which axis of which input to repeat: the same in all, that of a broadcast, or the first's."""
    name, first = next(iter(feeds.items()))
    for from_end in (False, True):
        axes = {n: axis + from_end * (x.ndim - first.ndim) for n, x in feeds.items()}
        shapes = {n: feeds[n].shape for n, at in axes.items() if 0 <= at < feeds[n].ndim}
        yield {n: axes[n] for n, shape in shapes.items() if shape[axes[n]] == first.shape[axis]}
    yield {name: axis}


def _run(session: Any, feeds: dict[str, Any], axes: dict[str, int], times: int) -> Any:
    """The outputs, or the error's words."""
    try:
        return session.run(None, {n: _repeated(x, axes.get(n), times) for n, x in feeds.items()})
    except Exception as error:
        if LASTING_FAULT.search(whole_message(error)):
            raise RuntimeError(f"with {times} copies along {axes}") from error
        return whole_message(error)


def _are_copies(found: Any, small: list[Any], times: int) -> bool:
    if isinstance(found, str) or all(a.shape == b.shape for a, b in zip(found, small)):
        return False
    for long, short in zip(found, small):
        grown = (n for n, (a, b) in enumerate(zip(long.shape, short.shape)) if a != b)
        wanted = _repeated(short, next(grown, None), times)
        if long.shape != wanted.shape:
            return False
        if long.dtype.kind == "f":
            # A larger problem may get a kernel that sums in another order.
            rough = 2e-2 if long.dtype == np.float16 else 1e-3
            if not np.allclose(long, wanted, rough, rough, equal_nan=True):
                return False
        elif not np.array_equal(long, wanted):
            return False
    return True


def _lengthen(case: dict[str, Any], session: Any, small: list[Any], axes: dict[str, int]) -> str:
    feeds = case["inputs"]
    name, axis = next(iter(axes.items()))
    largest = max(x.size for x in (*feeds.values(), *small))
    lengths = LENGTHS[case["summary"].startswith(QUADRATIC) :]
    counts = (length // feeds[name].shape[axis] + 1 for length in lengths)
    times = next((count for count in counts if count * largest <= MOST_ELEMENTS), None)
    if times is None:
        return ""
    found = _run(session, feeds, axes, times)
    if _are_copies(found, small, times):
        return "right"
    if isinstance(found, str) and any(words in found for words in LIMITS):
        return "refused"
    # Some operators, such as a Slice with a far end, stop following the pattern.
    try:
        on_cpu = _run(open_session(case["model"], CPU, True, {"threads": 1}), feeds, axes, times)
    except Exception:
        on_cpu = None
    told = found if isinstance(found, str) else "other values"
    assert on_cpu and not _are_copies(on_cpu, small, times), f"{times} along {axes} give {told}"
    return ""


def check(case: dict[str, Any], provider: str) -> str:
    feeds = case["inputs"]
    try:
        session = open_session(case["model"], provider, False, case)
    except Exception:
        # The differential test judges what loads, and where.
        return "not on the GPU"
    small, outcomes = _run(session, feeds, {}, 1), set()
    if not feeds or isinstance(small, str) or not all(isinstance(y, np.ndarray) for y in small):
        return "without such an axis"
    for axis in range(next(iter(feeds.values())).ndim):
        following = (
            axes
            for axes in _choices(feeds, axis)
            if all(_are_copies(_run(session, feeds, axes, n), small, n) for n in (2, 3))
        )
        outcomes |= {_lengthen(case, session, small, a) for a in itertools.islice(following, 1)}
    return next((word for word in ("refused", "right") if word in outcomes), "without such an axis")
