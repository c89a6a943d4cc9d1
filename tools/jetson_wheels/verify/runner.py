"""Runs cases in the wheel's own Python. It reads a path on each line, and answers in JSON.

It needs NumPy and ONNX Runtime alone, so it also works where nothing can be installed. Given
`no-gpu`, it only places the nodes, over ort_jetson's CUDA libraries that do nothing.

A case is a folder with model.onnx and case.json. A seeded one also has twin.onnx, whose output
on the CPU provider is the right answer. A case of the differential test is one JSON file.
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

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
WEIGHTS = "weights.bin"
NO_GPU = "no-gpu"
# Far above the slowest real case, which is a network under QEMU.
TIME_LIMIT_SECONDS = 900
# After CUDA's errors 700 to 719, such as an illegal address, every later call fails too.
LASTING_FAULT = re.compile(
    r"CUDA failure 7[01]\d\b|cudaError(Illegal|Launch|Misaligned|Assert)|EXECUTION_FAILED"
)
# The verbose log has a heading for each provider, and then its nodes if there are two providers.
PLACED = re.compile(
    r"AssignedToAnEp\] +(?:.*placed on \[(\w+)\]\. Number of nodes: (\d+)|(\w+) \()"
)
NO_KERNEL = re.compile("Could not find an implementation|Failed to find kernel")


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


def open_session(model: Path | bytes, provider: str, fallback: bool, case: dict[str, Any]) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = case.get("threads", 0)
    if "runs_like" in case:
        options.enable_profiling, options.profile_file_prefix = True, f"{model!s}-profile"
    if provider != CPU and not fallback:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    elif provider != CPU:
        # Only the verbose log says where each node went.
        options.log_severity_level = 0
    # TF32 has ten bits of mantissa, too few for the cases' tolerances.
    settings = {"use_tf32": "0", **case.get("options", {})} if provider == CUDA else {}
    source = model if isinstance(model, bytes) else str(model)
    session = onnxruntime.InferenceSession(source, options, providers=[(provider, settings)])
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


def _printed() -> str:
    """What this case has written. The judge gives a file as standard error."""
    sys.stdout.flush()
    return os.pread(2, os.fstat(2).st_size, 0).decode(errors="replace")


def _placed(
    model: Path | bytes, provider: str, case: dict[str, Any], result: dict[str, Any]
) -> Any:
    """A session with every node on the provider. Failing that, the result says where they are."""
    try:
        session = open_session(model, provider, False, case)
        result["nodes"] = []
    except Exception as error:
        if "fallback to CPU EP has been explicitly disabled" not in _whole_message(error):
            raise
        session = open_session(model, provider, True, case)
        nodes, heading = [], ""
        for match in PLACED.finditer(_printed()):
            heading = match[1] or heading
            nodes.append(f"{heading}: {match[2] or match[3]}")
        result.update(status="partial", nodes=sorted(nodes))
    return session


def _operators_run(session: Any) -> list[str]:
    events = json.loads(Path(session.end_profiling()).read_text())
    return sorted(e["args"]["op_name"] for e in events if e["name"].endswith("_kernel_time"))


def _refuses(folder: Path, provider: str, case: dict[str, Any]) -> None:
    try:
        open_session(folder / "model.onnx", provider, True, case)
        message = "it loaded"
    except Exception as error:
        message = _whole_message(error)
    assert case["refusal"] in message, f"it must be refused with {case['refusal']}, but: {message}"


def _meet_neighbour(folder: Path, provider: str, case: dict[str, Any]) -> None:
    """The other runtime asks for CUDA before our import, after it, or after our first session."""
    if case["neighbour"] == "after-import":
        importlib.import_module("onnxruntime")
    elif case["neighbour"] == "after-session":
        _placed(folder / "model.onnx", provider, case, {})
    importlib.import_module("neighbour").ask_for_cuda(str(folder / case["library"]))
    _placed(folder / "model.onnx", provider, case, {})
    # Two runtimes of one release survive sharing a bridge, and two of different releases crash.
    mapped = Path("/proc/self/maps").read_text()
    bridges = set(re.findall(r"/.*libonnxruntime_providers_shared\.so", mapped))
    assert len(bridges) == 2, f"the two runtimes do not have a bridge each, but {bridges}"


def _run(folder: Path, provider: str, case: dict[str, Any], result: dict[str, Any]) -> None:
    sets = [_seeded(folder, case)] if "seeded" in case else case["sets"]
    session = _placed(folder / "model.onnx", provider, case, result)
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
    if "runs_like" in case:
        twin = _placed(folder / case["runs_like"], provider, case, {})
        twin.run(None, feeds)
        ours, theirs = _operators_run(session), _operators_run(twin)
        assert ours == theirs, f"it runs as {ours}, and its twin as {theirs}"
        assert set(case.get("uses", [])) <= set(ours), f"it runs as {ours}, without {case['uses']}"
    wanted = case.get("prints", "")
    assert wanted in _printed(), f"ORT did not print {wanted}"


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
        return None, _whole_message(error).strip()


def _runs(session: Any, case: dict[str, Any]) -> list[list[Any]]:
    """The later runs meet what the first has left in caches and in memory."""
    feeds = _feeds(case)
    runs = [session.run(None, feeds)]
    if name := case.get("batch"):
        doubled = session.run(None, {**feeds, name: np.concatenate([feeds[name]] * 2)})
        runs.append([output[: len(output) // 2] for output in doubled])
    return [*runs, session.run(None, feeds)]


def _refereed(provider: str, case: dict[str, Any], result: dict[str, Any]) -> None:
    """Sets the provider against the CPU provider. Where they differ, the answer decides."""
    (theirs, refusal), limits = _on_cpu(case), case
    fails_on_cpu = theirs is None
    if fails_on_cpu and "fp32" in case:
        limits = {**case, **case["fp32"]}
        theirs, refusal = _on_cpu(limits)
    try:
        runs = _runs(_placed(base64.b64decode(case["model"]), provider, case, result), case)
    except Exception as error:
        message = _whole_message(error).strip()
        left_to_cpu = fails_on_cpu and result["status"] == "partial"
        shared = left_to_cpu or (refusal and not NO_KERNEL.search(refusal))
        excused = NO_KERNEL.search(message) or (shared and not case["strict"])
        if LASTING_FAULT.search(message) or not excused:
            raise
        result.update(status="refused", detail=message[-600:])
        return
    if "answer" not in case:
        assert theirs is not None, f"nothing gives the answer, as the CPU provider said: {refusal}"
        case = {**limits, "answer": encode(theirs)}
    answer = decode(case["answer"])
    for ours in runs:
        if fault := difference(ours, answer, case):
            agreed = theirs is not None and not difference(ours, theirs, limits)
            cpu = "has no answer" if theirs is None else difference(theirs, answer, limits)
            detail = f"{fault}; the CPU provider {'agrees' if agreed else cpu or 'is right'}"
            assert agreed and not case["strict"], detail
            result.update(status="agreed", detail=detail)


@functools.lru_cache(None)
def _pretend_a_gpu() -> None:
    from ort_jetson.placement import probe

    probe.pretend()


def run_case(path: Path, provider: str, place_only: bool = False) -> dict[str, Any]:
    """The status is passed, partial (some nodes are on the CPU), wrong or error.

    A differential case may also be agreed or refused: the CPU provider goes wrong in the same way.
    """
    case = json.loads((path / "case.json" if path.is_dir() else path).read_text())
    # ORT then says on standard output which attention kernel it chose.
    variables = {"ORT_ENABLE_ATTENTION_KERNEL_DEBUG_INFO": "1", **case.get("environment", {})}
    result: dict[str, Any] = {"status": "passed"}
    with mock.patch.dict(os.environ, variables):
        try:
            if place_only:
                _pretend_a_gpu()
            if "neighbour" in case:
                result["last"] = True
                _meet_neighbour(path, provider, case)
            if "refusal" in case:
                _refuses(path, provider, case)
            elif place_only:
                model = path / "model.onnx" if path.is_dir() else base64.b64decode(case["model"])
                _placed(model, provider, case, result)
            elif path.is_dir():
                _run(path, provider, case, result)
            else:
                _refereed(provider, case, result)
        except Exception as error:
            status = "wrong" if isinstance(error, AssertionError) else "error"
            # Why a provider did not load is only in ORT's log.
            log = "\n".join(
                line for line in _printed().splitlines() if "[V:" not in line and "[I:" not in line
            )
            detail = f"{_whole_message(error).strip()[:2000]}\n{log[-1500:]}"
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
            result = run_case(Path(line.rstrip("\n")), provider, NO_GPU in modes)
            spent = "last" in result or bool(LASTING_FAULT.search(result.get("detail", "")))
            print(json.dumps({**result, "last": spent}), file=results, flush=True)
            if spent:
                # The next case needs a new process, and closing this context could crash.
                os._exit(0)
    if NO_GPU in modes:
        # The idle libraries call into Python, which would be gone before they unload.
        os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
