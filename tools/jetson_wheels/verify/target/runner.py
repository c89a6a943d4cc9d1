"""Runs cases in the wheel's own Python. It reads a path on each line, and answers in JSON.

It needs NumPy and ONNX Runtime alone, so it also works where nothing can be installed. Given
`no-gpu`, it only places the nodes, over ort_jetson's CUDA libraries that do nothing.

A case is a folder with model.onnx and case.json. A seeded one also has twin.onnx, whose output
on the CPU provider is the right answer. Any other case is one JSON file: of the differential
test, of a regression, or for a program.
"""

from __future__ import annotations

import base64
import faulthandler
import functools
import importlib
import json
import os
import re
import sys
import timeit
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from . import neighbour, regressions, replays
from .differential import opinion, refereed
from .judge import NO_GPU, OPINION
from .sessions import (
    CPU,
    LASTING_FAULT,
    open_session,
    operators_run,
    placed,
    printed,
    whole_message,
)
from .values import compare, decode, encode

WEIGHTS = "weights.bin"
# Far above the slowest real case, which is a network under QEMU.
TIME_LIMIT_SECONDS = 900


def _seeded(folder: Path, case: dict[str, Any]) -> dict[str, Any]:
    """Writes the weights, and gives the inputs with the twin's answer."""
    random = np.random.default_rng(0)

    def draw(shape: list[int], scale: float, mean: float) -> Any:
        values = random.standard_normal(shape, np.float32) * np.float32(scale) + np.float32(mean)
        # Cut to bf16, so that every precision starts from the same numbers.
        return (values.view(np.uint32) & np.uint32(0xFFFF0000)).view(np.float32)

    with (folder / WEIGHTS).open("wb") as stream:
        for weight in case["seeded"]["weights"]:
            draw(**weight).tofile(stream)
    feeds = {name: draw(**drawn) for name, drawn in case["seeded"]["inputs"].items()}
    twin = open_session(folder / "twin.onnx", CPU, True, case)
    return {"inputs": feeds, "outputs": twin.run(None, feeds)}


def _refuses(folder: Path, provider: str, case: dict[str, Any]) -> None:
    try:
        open_session(folder / "model.onnx", provider, True, case)
        message = "it loaded"
    except Exception as error:
        message = whole_message(error)
    assert case["refusal"] in message, f"it must be refused with {case['refusal']}, but: {message}"


def _meet_neighbour(folder: Path, provider: str, case: dict[str, Any]) -> None:
    """The other runtime asks for CUDA before our import, after it, or after our first session."""
    if case["neighbour"] == "after-import":
        importlib.import_module("onnxruntime")
    elif case["neighbour"] == "after-session":
        placed(folder / "model.onnx", provider, case, {})
    neighbour.ask_for_cuda(str(folder / case["library"]))
    placed(folder / "model.onnx", provider, case, {})
    # Two runtimes of one release survive sharing a bridge, and two of different releases crash.
    mapped = Path("/proc/self/maps").read_text()
    bridges = set(re.findall(r"/.*libonnxruntime_providers_shared\.so", mapped))
    assert len(bridges) == 2, f"the two runtimes do not have a bridge each, but {bridges}"


def _run(folder: Path, provider: str, case: dict[str, Any], result: dict[str, Any]) -> None:
    sets = [_seeded(folder, case)] if "seeded" in case else case["sets"]
    session = placed(folder / "model.onnx", provider, case, result)
    for data in sets:
        # Held in a name, because a sequence output of PyPI's wheel can point into an input.
        feeds = {name: decode(value) for name, value in data["inputs"].items()}
        outputs = session.run(None, feeds)
        if "outputs" in data:
            compare(outputs, decode(data["outputs"]), case["rtol"], case["atol"])
        if "outputs" in data and "runs_like" not in case:
            result["replay"] = replays.exercise(session, feeds, case["rtol"], case["atol"])
        if result.get("replay") == replays.REPLAYED:
            compare(session.run(None, feeds), decode(data["outputs"]), case["rtol"], case["atol"])
        if case.get("record"):
            result["outputs"] = encode(outputs)
        if "repeat" in case:
            run = functools.partial(session.run, None, feeds)
            result["seconds"] = timeit.repeat(run, number=1, repeat=case["repeat"])
    if "runs_like" in case:
        twin = placed(folder / case["runs_like"], provider, case, {})
        twin.run(None, feeds)
        ours, theirs = operators_run(session), operators_run(twin)
        assert ours == theirs, f"it runs as {ours}, and its twin as {theirs}"
        assert set(case.get("uses", [])) <= set(ours), f"it runs as {ours}, without {case['uses']}"
    wanted = case.get("prints", "")
    assert wanted in printed(), f"ORT did not print {wanted}"


def _run_program(provider: str, case: dict[str, Any], result: dict[str, Any]) -> None:
    program = importlib.import_module(f".programs.{case['program']}", __package__)
    given = decode(case["given"])
    if "summary" in given:
        case["summary"] = given["summary"]
    if outcome := program.check(given, provider):
        result["outcome"] = outcome


@functools.lru_cache(None)
def _pretend_a_gpu() -> None:
    from ort_jetson.placement import probe

    probe.pretend()


def run_case(path: Path, provider: str, *modes: str) -> dict[str, Any]:
    """The status is passed, partial (some nodes are on the CPU), wrong or error.

    A differential case may also be agreed or refused: the CPU provider goes wrong in the same way.
    """
    case = json.loads((path / "case.json" if path.is_dir() else path).read_text())
    # ORT then says on standard output which attention kernel it chose.
    variables = {"ORT_ENABLE_ATTENTION_KERNEL_DEBUG_INFO": "1", **case.get("environment", {})}
    result: dict[str, Any] = {"status": "passed"}
    place_only = NO_GPU in modes
    with mock.patch.dict(os.environ, variables):
        try:
            if place_only:
                _pretend_a_gpu()
            if "neighbour" in case:
                result["last"] = True
                _meet_neighbour(path, provider, case)
            if OPINION in modes:
                result["opinion"] = opinion(case)
            elif "regression" in case:
                regressions.check(decode(case["regression"]), provider)
            elif "program" in case:
                _run_program(provider, case, result)
            elif "refusal" in case:
                _refuses(path, provider, case)
            elif place_only:
                model = path / "model.onnx" if path.is_dir() else base64.b64decode(case["model"])
                placed(model, provider, case, result)
            elif path.is_dir():
                _run(path, provider, case, result)
            else:
                refereed(provider, case, result)
        except Exception as error:
            status = "wrong" if isinstance(error, AssertionError) else "error"
            # Why a provider did not load is only in ORT's log.
            log = "\n".join(
                line for line in printed().splitlines() if "[V:" not in line and "[I:" not in line
            )
            detail = f"{whole_message(error).strip()[:2000]}\n{log[-1500:]}"
            result.update(status=status, detail=detail.strip())
    if "detail" in result and "summary" in case:
        result["detail"] = f"{case['summary']}\n{result['detail']}"
    if "seeded" in case:
        (path / WEIGHTS).unlink(missing_ok=True)
    return result


def main(provider: str, *modes: str) -> None:
    # ORT prints to standard output too, so the results get the real one to themselves.
    with os.fdopen(os.dup(1), "w") as results:
        os.dup2(2, 1)
        for line in sys.stdin:
            os.ftruncate(2, os.lseek(2, 0, os.SEEK_SET))
            faulthandler.dump_traceback_later(TIME_LIMIT_SECONDS, exit=True)
            result = run_case(Path(line.rstrip("\n")), provider, *modes)
            spent = "last" in result or bool(LASTING_FAULT.search(result.get("detail", "")))
            print(json.dumps({**result, "last": spent}), file=results, flush=True)
            if spent:
                # The next case needs a new process, and closing this context could crash.
                os._exit(0)
    if NO_GPU in modes:
        # The idle libraries call into Python, which would be gone before they unload.
        os._exit(0)
