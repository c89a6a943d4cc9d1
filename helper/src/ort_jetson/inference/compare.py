"""How far a GPU's outputs are from the CPU's."""

from __future__ import annotations

import importlib
from typing import Any, Sequence

from ..errors import ProviderError


def largest_difference(
    names: Sequence[str], outputs: Sequence[Any], expected: Sequence[Any]
) -> float | None:
    """None if nothing can be compared. NaN or infinity where the CPU has a number is an error."""
    numpy = importlib.import_module("numpy")
    largest = None
    for name, got, wanted in zip(names, outputs, expected):
        if isinstance(got, list):  # a sequence of tensors, or of maps
            inner = largest_difference([name] * len(got), got, wanted)
        elif isinstance(got, numpy.ndarray) and got.dtype.kind in "fiub":
            inner = _difference(numpy, name, got.astype("float64"), wanted.astype("float64"))
        else:
            continue
        largest = largest if inner is None else max(largest or 0.0, inner)
    return largest


def _difference(numpy: Any, name: str, got: Any, wanted: Any) -> float | None:
    # A detector may keep another number of boxes, and then only the totals can be compared.
    alike, finite = got.shape == wanted.shape, numpy.isfinite(wanted)
    lost = ~numpy.isfinite(got) & (finite if alike else finite.all())
    if lost.any():
        raise ProviderError(
            f"the output {name!r} has NaN or infinity in {lost.sum()} of {got.size} values, where "
            "the CPU's are finite. Half precision does that when it overflows."
        )
    return float(numpy.abs(got[finite] - wanted[finite]).max(initial=0)) if alike else None
