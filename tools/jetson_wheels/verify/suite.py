"""Writes the cases that a wheel must pass, as stages for the judge."""

import io
import json
import shutil
import zipapp
import zipfile
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

from ort_jetson.manifest import CPU, CUDA, TENSORRT, Manifest, NoManifestError
from ort_jetson.versions import numbers

from .. import plan
from ..package.pack import PROVIDER_LIBRARIES
from ..spec import targets
from ..spec.targets import Target
from ..system import files
from ..system.errors import BuildError
from . import cases, judge, runner
from .judge import Stage
from .python import Runtime, Subject, has_kit
from .seeded import attention, experts, networks, search
from .seeded.graph import Case


def basic(folder: Path, wheel: Path, *, gpu: bool) -> list[Stage]:
    claim = "models match onnx.reference"
    cases.basic(folder / "basic")
    stages = [Stage("basic", provider, claim) for provider in ([CPU, CUDA] if gpu else [CPU])]
    with zipfile.ZipFile(wheel) as archive:
        tensorrt = f"onnxruntime/capi/{PROVIDER_LIBRARIES[TENSORRT]}" in archive.namelist()
    if gpu and tensorrt:
        # TensorRT has no MatMulInteger, and picks its own precision for fp32.
        shutil.copytree(folder / "basic/dense-fp16", folder / "tensorrt/dense-fp16")
        stages.append(Stage("tensorrt", TENSORRT, claim))
    return stages


def seeded_cases(target: Target, sms: list[int], flash: bool) -> Iterator[Case]:
    """Those whose kernels every one of these SMs has."""
    efficient = target.options.get("onnxruntime_USE_MEMORY_EFFICIENT_ATTENTION") != "OFF"
    groups = {
        networks.cases: True,
        search.cases: True,
        experts.cases: True,
        attention.unfused: True,
        attention.efficient: efficient,
        attention.int8: True,
        attention.flash: flash,
        attention.cudnn: numbers(target.cudnn) >= (9, 3),
        attention.precompiled: True,
    }
    limits = targets.line(target.ort).attention_sms
    for group, built in groups.items():
        if built and set(sms) <= set(limits.get(group.__name__, sms)):
            yield from group()


def kernels(folder: Path, wheel: Path, target: Target) -> Stage:
    try:
        manifest = Manifest.from_wheel(wheel)
        sms, flash = list(manifest.sms), manifest.flash_attention
    except NoManifestError:
        sms, flash = [], False
    for case in seeded_cases(target, sms or target.sms, flash):
        case.write(folder / "kernels")
    return Stage("kernels", CUDA, "networks and fused kernels match their fp32 twins")


def _reference_wheel(runtime: Runtime) -> Path:
    """PyPI's CPU wheel of the same release, for another Python if it has none for this one."""
    pythons = [runtime.python, *plan.pythons_of(runtime.target)]
    python = next((v for v in pythons if has_kit("reference", runtime.target, v)), runtime.python)
    return next(replace(runtime, python=python).kit("reference").glob("*.whl"))


def reference_of(runtime: Runtime) -> Subject:
    return Subject(_reference_wheel(runtime), runtime.target, runtime.cache)


def conformance(folder: Path, runtime: Runtime, provider: str) -> Stage:
    source = runtime.kit("cases")
    tests = cases.node_tests(source, folder / "node-tests")
    inputs = (source, _reference_wheel(runtime), runtime.where, files.sha256(Path(runner.__file__)))
    kept = runtime.cache.root / "results" / f"{files.short_hash(inputs)}.json"
    if not kept.exists():
        with reference_of(runtime) as reference:
            found = reference.run(tests, CPU)
        if all("detail" in result for result in found.values()):
            # No wheel could fall short of that.
            detail = next(iter(found.values()))["detail"]
            raise BuildError(f"PyPI's wheel passes no node test {runtime.where}:\n{detail}")
        files.write(kept, json.dumps(found))
    theirs = {name: result["status"] for name, result in json.loads(kept.read_text()).items()}
    excused = targets.line(runtime.target.ort).refused_on_cuda if provider == CUDA else {}
    return Stage(tests.name, provider, "node tests", theirs, excused)


def export(folder: Path, stages: list[Stage], wheel: Path, runtime: Runtime, out: Path) -> None:
    """One file that runs these stages with nothing but Python and NumPy."""
    described = {
        "wheel": wheel.name,
        "needs": f"Python {runtime.python} on {runtime.target.machine}",
        "stages": [asdict(stage) for stage in stages],
    }
    files.write(folder / judge.SUITE, json.dumps(described))
    shutil.copyfile(judge.__file__, folder / "__main__.py")
    for path in (Path(runner.__file__), wheel):
        shutil.copyfile(path, folder / path.name)
    packed = io.BytesIO()
    zipapp.create_archive(folder, packed, "/usr/bin/env python3", compressed=True)
    files.write(out, packed.getvalue(), executable=True)
