"""Writes the cases that a wheel must pass, as stages for the judge."""

import io
import json
import shutil
import zipapp
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from ort_jetson.system.versions import numbers
from ort_jetson.wheels import features
from ort_jetson.wheels.describe import PROVIDER_LIBRARIES
from ort_jetson.wheels.manifest import CPU, CUDA, TENSORRT, Manifest, NoManifestError

from ...package import fingerprint
from ...spec import targets
from ...spec.targets import Target
from ...system import files
from ...system.cache import Cache
from ..cases import basic as basic_cases
from ..cases import differential, opsets
from ..cases.differential.draw import GENERATORS
from ..cases.seeded import attention, experts, networks, search
from ..cases.seeded.graph import Case
from ..target import archives, exported
from ..target.judge import Stage
from . import newest, parts, verdicts
from .parts import Request
from .python import Runtime, copy_runner, reference_wheel

_MAIN = "import sys\nfrom target.exported import main\nsys.exit(main())\n"


def basic(folder: Path, wheel: Path, *, gpu: bool) -> list[Stage]:
    claim = "models match onnx.reference"
    basic_cases.write(folder / "basic")
    stages = [Stage("basic", provider, claim) for provider in ([CPU, CUDA] if gpu else [CPU])]
    with zipfile.ZipFile(wheel) as archive:
        tensorrt = f"onnxruntime/capi/{PROVIDER_LIBRARIES[TENSORRT]}" in archive.namelist()
    if gpu and tensorrt:
        # TensorRT has no MatMulInteger, and picks its own precision for fp32.
        shutil.copytree(folder / "basic/dense-fp16", folder / "tensorrt/dense-fp16")
        stages.append(Stage("tensorrt", TENSORRT, claim))
    return stages


def _has_efficient(target: Target) -> bool:
    return target.options.get("onnxruntime_USE_MEMORY_EFFICIENT_ATTENTION") != "OFF"


def seeded_cases(target: Target, sms: list[int], flash: bool) -> Iterator[Case]:
    """Those whose kernels every one of these SMs has."""
    groups = {
        networks.cases: True,
        search.cases: True,
        experts.cases: True,
        attention.unfused: True,
        attention.cached: True,
        attention.efficient: _has_efficient(target),
        attention.int8: True,
        attention.flash: flash,
        attention.flash_as_orin: flash and target.machine == "x86_64",
        attention.cudnn: numbers(target.cudnn) >= (9, 3),
        attention.precompiled: True,
    }
    limits = targets.line(target.ort).attention_sms
    for group, built in groups.items():
        if built and set(sms) <= set(limits.get(group.__name__, sms)):
            yield from group()


def _manifest(wheel: Path) -> Manifest | None:
    try:
        return Manifest.from_wheel(wheel)
    except NoManifestError:
        return None


def is_patched(wheel: Path) -> bool:
    """Only our own runtime is held to the regression cases, the programs and the newest release."""
    manifest = _manifest(wheel)
    return manifest is not None and features.NEWER_OPSETS in manifest.features


def _beside_another(folder: Path, runtime: Runtime) -> None:
    """One of the basic models, in a process that PyPI's runtime shares."""
    with zipfile.ZipFile(reference_wheel(runtime)) as archive:
        libraries = [name for name in archive.namelist() if "/libonnxruntime" in name]
        archive.extractall(folder / "neighbour/runtime", libraries)
    library = next(name for name in libraries if "/libonnxruntime.so" in name)
    for order in ("before", "after-import", "after-session"):
        case = (
            shutil.copytree(folder / "basic/dense", folder / "neighbour/cases" / order)
            / "case.json"
        )
        more = {"neighbour": order, "library": f"../../runtime/{library}"}
        case.write_text(json.dumps(json.loads(case.read_text()) | more))


def patched(folder: Path, wheel: Path, runtime: Runtime, request: Request) -> Iterator[Stage]:
    """What the wheel's manifest says that its patches add. It needs `basic`'s cases."""
    manifest, gpu = _manifest(wheel), request.gpu
    present = set(manifest.features) if manifest else set()
    if manifest and manifest.max_opset and manifest.max_ir_version and request.wants("opsets"):
        acting = present if _has_efficient(runtime.target) else present - {features.FUSED_ATTENTION}
        limits = manifest.max_opset, manifest.max_ir_version
        opsets.write(folder / "opsets", *limits, acting if gpu else ())
        names = [case.name for case in (folder / "opsets").iterdir()]
        # CUDA has no ai.onnx.ml, and a loop counts on the CPU.
        shared = {n: "partial" for n in names if n.startswith(("machine-learning", "loop"))}
        claim = "models of newer opsets fuse, run or are refused as they must"
        yield Stage("opsets", CUDA if gpu else CPU, claim, floor=shared)
    if (
        manifest
        and CUDA in manifest.providers
        and features.PRIVATE_BRIDGE in present
        and request.wants("neighbour")
    ):
        _beside_another(folder, runtime)
        claim = f"models {'run' if gpu else 'load'} beside another ONNX Runtime"
        yield Stage("neighbour/cases", CUDA, claim, without_gpu=not gpu)
    if request.parts or is_patched(wheel):
        yield from parts.regressions(folder, request)
        yield from parts.programs(folder, request)


def kernels(folder: Path, wheel: Path, target: Target) -> Stage:
    manifest = _manifest(wheel)
    sms, flash = (list(manifest.sms), manifest.flash_attention) if manifest else ([], False)
    for case in seeded_cases(target, sms or target.sms, flash):
        case.write(folder / "kernels")
    return Stage("kernels", CUDA, "networks and fused kernels match their fp32 twins")


def operators_of(target: Target) -> list[str]:
    """The differential test's operators, without those that the target's wheel cannot run."""
    int8 = targets.line(target.ort).attention_sms.get("int8", target.sms)
    lacking = {
        "QOrderedMatMul": not set(target.sms) <= set(int8),
        "GemmFloat8": numbers(target.cuda) < (11, 8),
    }
    return [name for name in GENERATORS if not lacking.get(name.rpartition(".")[2])]


def drawn_operators(
    folder: Path, operators: Sequence[str], request: Request, refereed: Runtime | None
) -> Stage:
    """The whole test for a GPU or when it is asked for by name, and else a short one."""
    named = "differential" in request.parts
    cases = differential.CASES if request.gpu or named else differential.FEW_CASES
    cases = (named and request.count) or cases
    folder /= "differential"
    differential.write(folder, request.seed, request.only or operators, cases, request.jobs)
    if refereed and newest.ROLE in targets.roles(refereed.target):
        newest.add_opinions(folder, refereed.target, refereed.cache, request.jobs)
    claim = f"differential cases of seed {request.seed}"
    whole = request.gpu and not request.only and cases >= differential.CASES
    least, provider = differential.LEAST if whole else 0, request.providers[-1]
    excused = verdicts.errors(refereed.target.ort) if refereed else []
    return Stage(
        "differential", provider, claim, excused=excused, least=least, also_without_gpu=request.gpu
    )


def for_any_runtime(folder: Path, request: Request, cache: Cache) -> Iterator[Stage]:
    """The parts that need to know nothing of a wheel."""
    yield from parts.regressions(folder, request)
    yield from parts.programs(folder, request)
    if "differential" in request.parts:
        # Any target will do, as the referee runs on this machine.
        target = targets.all_targets()[0]
        refereed = Runtime(target, target.python, cache)
        yield drawn_operators(folder, list(GENERATORS), request, refereed)


def export(
    folder: Path,
    stages: list[Stage],
    wheel: Path,
    runtime: Runtime,
    out: Path,
    *,
    whole: bool = False,
) -> None:
    """One file that runs these stages with nothing but Python and NumPy.

    A `whole` GPU check can record that it passed, which a release requires.
    """
    record = None
    if whole and (manifest := _manifest(wheel)) and (sources := fingerprint.sources_of(manifest)):
        flash = manifest.flash_attention
        record = {"sources": sources, "wheel": wheel.name, "flash_attention": flash}
    described = {
        "wheel": wheel.name,
        "needs": f"Python {runtime.python} on {runtime.target.machine}",
        "record": record,
        "stages": [asdict(stage) for stage in stages],
    }
    (program := folder / "program").mkdir()
    files.write(program / exported.SUITE, json.dumps(described))
    files.write(program / "__main__.py", _MAIN)
    shutil.copyfile(wheel, program / wheel.name)
    copy_runner(program)
    for name in {stage.archive for stage in stages}:
        with (program / f"{name}.xz").open("wb") as stream:
            archives.pack(folder, name, stream)
    packed = io.BytesIO()
    zipapp.create_archive(program, packed, "/usr/bin/env python3", compressed=True)
    files.write(out, packed.getvalue(), executable=True)
