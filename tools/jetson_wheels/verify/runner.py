"""Runs cases in the wheel's own Python, and prints one JSON line for each.

It needs NumPy and ONNX Runtime alone, so it also works where nothing can be installed.
A case is a folder with model.onnx and case.json. A seeded one also has twin.onnx, whose output
on the CPU provider is the right answer.
"""

from __future__ import annotations

import base64
import functools
import json
import os
import re
import sys
import tempfile
import timeit
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
WEIGHTS = "weights.bin"
# After CUDA's errors 700 to 719, such as an illegal address, every later call fails too.
LASTING_FAULT = re.compile(r"CUDA failure 7[01]\d\b|cudaError(Illegal|Launch|Misaligned|Assert)")


def encode(value: Any) -> Any:
    if isinstance(value, (np.ndarray, np.generic)):
        array = np.asarray(value)
        if array.dtype.kind in "OUS":
            texts = [t.decode() if isinstance(t, bytes) else str(t) for t in array.flat]
            return {"shape": array.shape, "texts": texts}
        data = base64.b64encode(array.tobytes()).decode()
        return {"shape": array.shape, "dtype": array.dtype.name, "data": data}
    return [encode(item) for item in value] if isinstance(value, list) else value


def decode(value: Any) -> Any:
    if isinstance(value, dict):
        if "texts" in value:
            return np.array(value["texts"], dtype=object).reshape(value["shape"])
        return np.frombuffer(base64.b64decode(value["data"]), value["dtype"]).reshape(
            value["shape"]
        )
    return [decode(item) for item in value] if isinstance(value, list) else value


def compare(actual: Any, expected: Any, rtol: float, atol: float) -> None:
    if isinstance(expected, list):
        assert len(actual) == len(expected), f"{len(actual)} values, not {len(expected)}"
        for index, item in enumerate(expected):
            compare(actual[index], item, rtol, atol)
    elif expected is None:
        assert actual is None, "a value where none was expected"
    else:
        found, wanted = (actual.dtype, actual.shape), (expected.dtype, expected.shape)
        assert found == wanted, f"{found}, not {wanted}"
        if expected.dtype.kind in "fc":
            np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol)
        else:
            np.testing.assert_array_equal(actual, expected)


def open_session(model: Path, provider: str, fallback: bool, case: dict[str, Any]) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = case.get("threads", 0)
    if provider != CPU and not fallback:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    # TF32 has ten bits of mantissa, too few for the cases' tolerances.
    settings = {"use_tf32": "0", **case.get("options", {})} if provider == CUDA else {}
    session = onnxruntime.InferenceSession(str(model), options, providers=[(provider, settings)])
    session.disable_fallback()
    if session.get_providers()[0] != provider:
        raise RuntimeError(f"asked for {provider}, and got a session on {session.get_providers()}")
    return session


def _whole_message(error: BaseException | None) -> str:
    # Python's session tries the CPU when a provider fails, and raises that error on top.
    return f"{_whole_message(error.__cause__ or error.__context__)}\n{error}" if error else ""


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


def _run(folder: Path, provider: str, case: dict[str, Any]) -> dict[str, Any]:
    result: dict[str, Any] = {"status": "passed"}
    sets = [_seeded(folder, case)] if "seeded" in case else case["sets"]
    try:
        session = open_session(folder / "model.onnx", provider, False, case)
    except Exception as error:
        if "fallback to CPU EP has been explicitly disabled" not in _whole_message(error):
            raise
        result["status"] = "partial"
        session = open_session(folder / "model.onnx", provider, True, case)
    for data in sets:
        # Held in a name, because a sequence output can point into an input's memory.
        feeds = {name: decode(value) for name, value in data["inputs"].items()}
        outputs = session.run(None, feeds)
        if "outputs" in data:
            compare(outputs, decode(data["outputs"]), case["rtol"], case["atol"])
        if case.get("record"):
            result["outputs"] = encode(outputs)
        if "repeat" in case:
            run = functools.partial(session.run, None, feeds)
            result["seconds"] = timeit.repeat(run, number=1, repeat=case["repeat"])
    return result


def run_case(folder: Path, provider: str) -> dict[str, Any]:
    """The status is passed, partial (some nodes ran on the CPU), wrong or error."""
    case = json.loads((folder / "case.json").read_text())
    # ORT then says on standard output which attention kernel it chose.
    variables = {"ORT_ENABLE_ATTENTION_KERNEL_DEBUG_INFO": "1", **case.get("environment", {})}
    with tempfile.TemporaryFile("w+") as printed, mock.patch.dict(os.environ, variables):
        os.dup2(printed.fileno(), 1)
        try:
            result = _run(folder, provider, case)
            sys.stdout.flush()
            printed.seek(0)
            wanted, text = case.get("prints", ""), printed.read()
            assert wanted in text, f"ORT did not print {wanted}, but: {text}"
        except Exception as error:
            status = "wrong" if isinstance(error, AssertionError) else "error"
            result = {"status": status, "detail": _whole_message(error).strip()[:2000]}
    if "seeded" in case:
        (folder / WEIGHTS).unlink(missing_ok=True)
    return result


def main(provider: str, cases: str, first: str = "0") -> None:
    # ORT prints to standard output too, so the results get the real one to themselves.
    with os.fdopen(os.dup(1), "w") as results:
        for folder in sorted(Path(cases).iterdir())[int(first) :]:
            result = run_case(folder, provider)
            print(json.dumps(result), file=results, flush=True)
            if LASTING_FAULT.search(result.get("detail", "")):
                # The next case needs a new process, and closing this context could crash.
                os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
