"""Runs a case until it replays as a CUDA graph, and holds each replay to an ordinary run."""

from __future__ import annotations

from typing import Any

import numpy as np

from .sessions import LASTING_FAULT, whole_message
from .values import compare

REPLAYED = "replayed"
_NEW_VALUES, _MOST_RUNS = 5, 9
# An input of at most so many values may be a list of scales or bounds.
_SETTING = 8


def ordinarily(session: Any, feeds: dict[str, Any], names: list[str] | None = None) -> Any:
    import onnxruntime

    options = onnxruntime.RunOptions()
    options.add_run_config_entry("gpu_graph_id", "-1")
    return session.run(names, feeds, options)


def _varied(feeds: dict[str, Any], step: int) -> dict[str, Any]:
    """The first input and the larger ones of floats get new values, in the range of the old."""
    varied = dict(feeds)
    for index, (name, x) in enumerate(feeds.items()):
        real = isinstance(x, np.ndarray) and x.dtype.kind == "f"
        if isinstance(x, np.ndarray) and (index == 0 or (real and x.size > _SETTING)):
            moved = np.roll(x, step)
            varied[name] = np.asarray(moved * (1 - step / 16) if real else moved, x.dtype)
    return varied


def exercise(session: Any, feeds: dict[str, Any], rtol: float, atol: float) -> str:
    """Says that it replayed, or why not, or nothing for a wheel or provider that never does."""
    if not hasattr(session, "get_replay_obstacle") or "CUDA" not in session.get_providers()[0]:
        return ""
    start = session.get_run_counts()[REPLAYED]
    for step in range(1, _MOST_RUNS):
        if session.get_replay_obstacle() or session.get_run_counts()[REPLAYED] >= start + 2:
            break
        # A first input that the CPU reads replays only if it stays the same.
        given = _varied(feeds, step) if step <= _NEW_VALUES else feeds
        try:
            wanted = ordinarily(session, given)
        except Exception as error:
            if LASTING_FAULT.search(whole_message(error)):
                raise
            continue
        compare(session.run(None, given), wanted, rtol, atol)
    if session.get_run_counts()[REPLAYED] > start:
        return REPLAYED
    return str(session.get_replay_obstacle() or "it is profiled, or too slow")
