"""What a wheel must do when it runs."""

import json
import re
import shutil
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from ort_jetson.manifest import CPU, CUDA, TENSORRT

from .. import files
from ..errors import BuildError
from ..pack import PROVIDER_LIBRARIES
from ..project import say
from . import cases, runner
from .python import Subject

# cudaErrorInsufficientDriver, which is also what no driver gives, and cudaErrorNoDevice.
NO_GPU = re.compile(r"CUDA failure (35|100): [^;\n]*")
GOOD = ("passed", "partial")


def _where(subject: Subject) -> str:
    runtime = subject.runtime
    return f"under QEMU ({runtime.target.qemu_cpu})" if runtime.emulated else "on this machine"


def _require(subject: Subject, folder: Path, provider: str) -> None:
    results = subject.run(folder, provider)
    for name, result in results.items():
        if result["status"] != "passed":
            raise BuildError(
                f"{subject.wheel.name} failed the {name} model on {provider}: {result['status']}\n"
                f"{result.get('detail', 'some nodes ran on the CPU')}\n{subject.output[-1500:]}"
            )
    say(f"{len(results)} models match onnx.reference on {provider}, {_where(subject)}")


def _reaches_cuda(subject: Subject, case: Path) -> None:
    """With no GPU, the provider must load whole and get as far as CUDA's own refusal."""
    one = subject.scratch / "one"
    shutil.copytree(case, one / case.name)
    result = subject.run(one, CUDA, {"LD_BIND_NOW": "1"})[case.name]
    detail = result.get("detail", "")
    if result["status"] == "passed":
        say(f"The CUDA provider ran a model {_where(subject)}")
    elif result["status"] == "error" and (refusal := NO_GPU.search(detail)):
        say(f"The CUDA provider loaded, and with no GPU it got: {refusal[0].strip()}")
    else:
        raise BuildError(
            f"{subject.wheel.name} did not get as far as CUDA ({result['status']}):\n"
            f"{detail}\n{subject.output[-1500:]}"
        )


def basic(subject: Subject, *, gpu: bool) -> None:
    folder = cases.basic(subject.scratch / "basic")
    _require(subject, folder, CPU)
    if gpu:
        _require(subject, folder, CUDA)
        if (subject.site / "onnxruntime/capi" / PROVIDER_LIBRARIES[TENSORRT]).exists():
            # TensorRT has no MatMulInteger, and picks its own precision for fp32.
            for name in ("int8", "dense", "conv"):
                shutil.rmtree(folder / name)
            _require(subject, folder, TENSORRT)
    elif subject.gpu:
        _reaches_cuda(subject, folder / "dense")


def reference_of(subject: Subject) -> Subject:
    """PyPI's CPU wheel of the same release."""
    runtime = subject.runtime
    return Subject(next(runtime.kit("reference").glob("*.whl")), runtime.target, runtime.cache)


def _statuses(results: dict[str, Any]) -> str:
    counts = Counter(result["status"] for result in results.values())
    return ", ".join(f"{count} {status}" for status, count in counts.most_common())


def conformance(subject: Subject, provider: str) -> None:
    runtime = subject.runtime
    source = runtime.kit("cases")
    folder = cases.node_tests(source, subject.scratch / "node-tests")
    reference = reference_of(subject)
    inputs = (
        source.name,
        reference.wheel.name,
        _where(subject),
        files.sha256(Path(runner.__file__)),
    )
    kept = runtime.cache.root / "results" / f"{files.short_hash(inputs)}.json"
    if not kept.exists():
        with reference:
            files.write(kept, json.dumps(reference.run(folder, CPU)))
    theirs, ours = json.loads(kept.read_text()), subject.run(folder, provider)
    say(f"{len(ours)} node tests {_where(subject)}")
    say(f"  PyPI's wheel, {CPU}: {_statuses(theirs)}\n  this wheel, {provider}: {_statuses(ours)}")
    lost = [n for n in ours if theirs[n]["status"] == "passed" and ours[n]["status"] not in GOOD]
    if lost:
        rows = [
            f"  {n}: {ours[n]['status']}: {' '.join(ours[n]['detail'].split())[:200]}" for n in lost
        ]
        raise BuildError(f"{len(lost)} cases fail that PyPI's wheel passes:\n" + "\n".join(rows))


def same_as_reference(subject: Subject, model: Path, provider: str) -> None:
    case = subject.scratch / "models" / files.short_hash(model) / "model"
    cases.write(case, [(cases.seeded_inputs(model), None)], record=True)
    (case / "model.onnx").symlink_to(model.resolve())
    outputs = []
    with reference_of(subject) as reference:
        for wheel, on in ((reference, CPU), (subject, provider)):
            result = wheel.run(case.parent, on)["model"]
            if result["status"] not in GOOD:
                raise BuildError(f"{wheel.wheel.name} cannot run {model}:\n{result['detail']}")
            outputs.append(runner.decode(result["outputs"]))
    expected, actual = outputs
    try:
        runner.compare(actual, expected, rtol=1e-3, atol=1e-4)
    except AssertionError as error:
        raise BuildError(f"{model} gives another output than with PyPI's wheel:{error}") from None
    pairs = zip(actual, expected, strict=True)
    floats = [(a, e) for a, e in pairs if isinstance(e, np.ndarray) and e.dtype.kind == "f"]
    worst = max((float(np.abs(a - e).max(initial=0)) for a, e in floats), default=0)
    say(f"{model.name} matches PyPI's wheel {_where(subject)}; the largest difference is {worst:g}")
