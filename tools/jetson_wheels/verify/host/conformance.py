"""The stages that run onnx's node tests, or only place their nodes."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from ort_jetson.wheels.manifest import CPU, CUDA

from ...spec import targets
from ...system import files, processes
from ...system.errors import BuildError
from ...system.project import ROOT, say
from ..cases import folders
from ..target import judge, values
from ..target.judge import Stage
from . import floor
from .python import Runtime, host_python, reference_of, reference_wheel


def _newer(runtime: Runtime) -> Path:
    """Made once, by the locked onnx in a Python of this machine."""
    onnx = runtime.kit("newer_cases")
    sources = (
        Path(folders.__file__).with_name("node_cases.py"),
        Path(folders.__file__),
        Path(values.__file__),
    )
    made = runtime.cache.root / "results" / files.short_hash(onnx, *map(files.sha256, sources))
    with runtime.cache.holding(made):
        if not made.exists():
            start = host_python(runtime.cache, onnx, ROOT / "tools")
            with files.new_folder(made) as folder:
                processes.run([*start, "-m", f"{folders.__package__}.node_cases", folder])
    return made


def _sets(folder: Path, runtime: Runtime) -> Iterator[tuple[Path, Path, str]]:
    """Writes each set of node tests. Gives its folder, where it came from and its title."""
    source = runtime.kit("cases")
    yield folders.node_tests(source, folder / "node-tests"), source, "node tests"
    if "newer_cases" in targets.roles(runtime.target):
        source = _newer(runtime)
        yield shutil.copytree(source, folder / "newer-node-tests"), source, "newer node tests"


def _with_pypi(tests: Path, source: Path, runtime: Runtime) -> dict[str, str]:
    runner = [files.sha256(path) for path in sorted(Path(judge.__file__).parent.glob("*.py"))]
    inputs = (source, reference_wheel(runtime), runtime.where, runner)
    kept = runtime.cache.root / "results" / f"{files.short_hash(inputs)}.json"
    if not kept.exists():
        with reference_of(runtime) as reference:
            found = judge.results(reference.runner(), tests, CPU, jobs=judge.default_jobs())
        if all("detail" in result for result in found.values()):
            # No wheel could fall short of that.
            detail = next(iter(found.values()))["detail"]
            raise BuildError(f"PyPI's wheel passes no node test {runtime.where}:\n{detail}")
        files.write(kept, json.dumps(found))
    return {name: result["status"] for name, result in json.loads(kept.read_text()).items()}


def stages(folder: Path, runtime: Runtime, provider: str) -> Iterator[Stage]:
    line, on_gpu = targets.line(runtime.target.ort), provider == CUDA
    floors = floor.read(floor.path_of(line.name)) if on_gpu and not runtime.stock else {}
    for tests, source, title in _sets(folder, runtime):
        described = {p.parent.name: json.loads(p.read_text()) for p in tests.glob("*/case.json")}
        yield Stage(
            tests.name,
            provider,
            title,
            reference=_with_pypi(tests, source, runtime),
            excused=list(line.refused_on_cuda.items()) if on_gpu else [],
            floor=floors.get(tests.name, {}),
            plain=sorted(name for name, case in described.items() if case.get("plain")),
            also_without_gpu=on_gpu,
        )


def placement(folder: Path, runtime: Runtime) -> Iterator[Stage]:
    """Those that have run wholly on a GPU must be placed wholly on the CUDA provider."""
    path = floor.path_of(runtime.target.ort)
    if not (floors := floor.read(path)):
        say(f"The placement is not checked, as there is no {path}. --write-floor makes it.")
        return
    for tests, _, title in _sets(folder / "placement", runtime):
        wholly = {n: s for n, s in floors.get(tests.name, {}).items() if s == "passed"}
        for case in tests.iterdir():
            if case.name not in wholly:
                shutil.rmtree(case)
        claim = f"{title} are placed, with no GPU, wholly"
        yield Stage(f"placement/{tests.name}", CUDA, claim, floor=wholly, without_gpu=True)
