"""Judges one case of the differential test."""

from __future__ import annotations

import base64
import re
from typing import Any

import numpy as np

from . import replays
from .sessions import CPU, LASTING_FAULT, open_session, placed, whole_message
from .values import decode, encode

NO_KERNEL = re.compile("Could not find an implementation|Failed to find kernel")
TOO_NEW = re.compile("Unsupported model IR version|is under development|official released onnx")


def difference(actual: list[Any], expected: list[Any], case: dict[str, Any]) -> str:
    """Where the outputs first leave the case's tolerance, or nothing."""
    for index, (found, wanted) in enumerate(zip(actual, expected)):
        if found.shape != wanted.shape:
            return f"output {index} has shape {found.shape}, not {wanted.shape}"
        near = found == wanted
        if found.dtype.kind == "f" or case["steps"]:
            wide = found.astype(np.float64), wanted.astype(np.float64)
            near = np.isclose(*wide, case["rtol"], case["atol"], equal_nan=True)
        if not np.all(near):
            places = np.argwhere(~np.atleast_1d(near))
            at = tuple(places[0].tolist())[: found.ndim]
            count = f"{len(places)} of {found.size} differ"
            return f"output {index} at {list(at)} is {found[at]}, not {wanted[at]} ({count})"
    return ""


def _feeds(given: dict[str, Any]) -> dict[str, Any]:
    return {name: decode(value) for name, value in given["inputs"].items()}


def _on_cpu(case: dict[str, Any]) -> tuple[list[Any] | None, str]:
    """The CPU provider's outputs, or its error."""
    try:
        session = open_session(base64.b64decode(case["model"]), CPU, True, case)
        return [np.array(value) for value in session.run(None, _feeds(case))], ""
    except Exception as error:
        return None, whole_message(error).strip()


def _runs(session: Any, case: dict[str, Any], result: dict[str, Any]) -> list[list[Any]]:
    """The later runs meet what the first has left in caches and in memory."""
    feeds = _feeds(case)
    runs = [session.run(None, feeds)]
    if name := case.get("batch"):
        doubled = session.run(None, {**feeds, name: np.concatenate([feeds[name]] * 2)})
        runs.append([output[: len(output) // 2] for output in doubled])
    result["replay"] = replays.exercise(session, feeds, case["rtol"], case["atol"])
    return [*runs, session.run(None, feeds)]


def opinion(case: dict[str, Any]) -> dict[str, Any]:
    """What the newest release says of a case, which is nothing if it lacks the opset or kernel."""
    outputs, refusal = _on_cpu(case)
    if outputs is None:
        lacking = NO_KERNEL.search(refusal) or TOO_NEW.search(refusal)
        return {} if lacking else {"refusal": refusal[-200:]}
    if "answer" in case and not difference(outputs, decode(case["answer"]), case):
        return {"right": True}
    return {"outputs": encode(outputs)}


def _refused(message: str, refusal: str, left_to_cpu: bool, case: dict[str, Any]) -> bool:
    """Whether an error is no fault. `refusal` is the CPU provider's own error, if it has one."""
    if LASTING_FAULT.search(message):
        return False
    shared = left_to_cpu or (refusal and not NO_KERNEL.search(refusal))
    must_run = case["strict"] or "right" in case.get("newest", {})
    return bool(NO_KERNEL.search(message) or (shared and not must_run))


def refereed(provider: str, case: dict[str, Any], result: dict[str, Any]) -> None:
    """The provider must give the answer, or miss it as the newest release does.

    Where that has not run the case, our own CPU provider takes its place.
    """
    (theirs, refusal), limits, newest = _on_cpu(case), case, case.get("newest", {})
    fails_on_cpu = theirs is None
    if fails_on_cpu and "fp32" in case:
        limits = {**case, **case["fp32"]}
        theirs, refusal = _on_cpu(limits)
    try:
        runs = _runs(placed(base64.b64decode(case["model"]), provider, case, result), case, result)
    except AssertionError:
        raise
    except Exception as error:
        message = whole_message(error).strip()
        if not _refused(message, refusal, fails_on_cpu and result["status"] == "partial", case):
            raise
        result.update(status="refused", detail=message[-600:])
        if "right" in newest:
            result["newest"] = "runs"
        return
    other = "the CPU provider"
    if "right" in newest or "outputs" in newest:
        theirs, limits = decode(newest.get("outputs") or case["answer"]), case
        other = "the newest release"
    if "answer" not in case:
        assert theirs is not None, f"nothing gives the answer, as the CPU provider said: {refusal}"
        case = {**limits, "answer": encode(theirs)}
        newest = {key: value for key, value in newest.items() if key != "outputs"}
    answer = decode(case["answer"])
    for ours in runs:
        if fault := difference(ours, answer, case):
            agreed = theirs is not None and not difference(ours, theirs, limits)
            its = "has no answer" if theirs is None else difference(theirs, answer, limits)
            detail = f"{fault}; {other} {'agrees' if agreed else its or 'is right'}"
            assert agreed and not case["strict"], detail
            result.update(status="agreed", detail=detail)
    if "refusal" in newest:
        result["newest"] = "refuses"
    elif "outputs" in newest and result["status"] != "agreed":
        result["newest"] = "differs"
