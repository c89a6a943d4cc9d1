"""Runs cases in the wheel's own Python, and prints one JSON line for each.

It needs NumPy and ONNX Runtime alone, so it also works where nothing can be installed.
A case is a folder with model.onnx and case.json.
"""

from __future__ import annotations

import base64
import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

CPU = "CPUExecutionProvider"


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


def open_session(model: Path, provider: str, fallback: bool) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    if provider != CPU and not fallback:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    # TF32 has ten bits of mantissa, too few for the cases' tolerances.
    settings = {"use_tf32": "0"} if provider == "CUDAExecutionProvider" else {}
    session = onnxruntime.InferenceSession(str(model), options, providers=[(provider, settings)])
    session.disable_fallback()
    if session.get_providers()[0] != provider:
        raise RuntimeError(f"asked for {provider}, and got a session on {session.get_providers()}")
    return session


def _whole_message(error: BaseException | None) -> str:
    # Python's session tries the CPU when a provider fails, and raises that error on top.
    return f"{_whole_message(error.__cause__ or error.__context__)}\n{error}" if error else ""


def run_case(folder: Path, provider: str) -> dict[str, Any]:
    """The status is passed, partial (some nodes ran on the CPU), wrong or error."""
    case = json.loads((folder / "case.json").read_text())
    status, outputs = "passed", []
    try:
        try:
            session = open_session(folder / "model.onnx", provider, fallback=False)
        except Exception as error:
            if "fallback to CPU EP has been explicitly disabled" not in _whole_message(error):
                raise
            status, session = "partial", open_session(folder / "model.onnx", provider, True)
        for data in case["sets"]:
            # Held in a name, because a sequence output can point into an input's memory.
            feeds = {name: decode(value) for name, value in data["inputs"].items()}
            outputs = session.run(None, feeds)
            if "outputs" in data:
                compare(outputs, decode(data["outputs"]), case["rtol"], case["atol"])
    except Exception as error:
        status = "wrong" if isinstance(error, AssertionError) else "error"
        return {"status": status, "detail": _whole_message(error).strip()[:2000]}
    return {"status": status, **({"outputs": encode(outputs)} if case.get("record") else {})}


def main(provider: str, cases: str, first: str = "0") -> None:
    # ORT prints to standard output too, so the results get the real one to themselves.
    with os.fdopen(os.dup(1), "w") as results:
        os.dup2(2, 1)
        for folder in sorted(Path(cases).iterdir())[int(first) :]:
            print(json.dumps(run_case(folder, provider)), file=results, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
