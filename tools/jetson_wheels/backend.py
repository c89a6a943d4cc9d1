"""The PEP 517 backend: settles a plan, provides what it needs, and calls scikit-build-core."""

import json
import os
import sys
import tempfile
from dataclasses import replace
from email.parser import HeaderParser
from pathlib import Path
from typing import Any

from packaging.version import Version

from . import metadata
from . import plan as planning
from .compile import inputs, ninja, preflight, workspace
from .package import pack
from .plan import Plan
from .provision import host
from .spec import options, targets
from .spec.label import Label
from .system import processes
from .system.errors import BuildError, UsageError, reported
from .system.project import ROOT, read_text, say

Settings = dict[str, str | list[str]]


def _plan(config_settings: Settings | None, metadata_directory: str | None = None) -> Plan:
    chosen = options.from_config_settings(config_settings or {})
    if os.environ.get("CIBUILDWHEEL") and not chosen.python:
        # There the identifier picks the wheel's Python, by running the build in it.
        chosen = replace(chosen, python=f"3.{sys.version_info.minor}")
    if metadata_directory and chosen.tensorrt == "auto" and not chosen.cpu_only:
        # The frontend holds a version already, so `auto` may not decide afresh.
        headers = HeaderParser().parsestr(read_text(Path(metadata_directory, "METADATA")))
        label = Label.of(Version(headers["Version"]))
        chosen = replace(chosen, tensorrt="required" if label and label.tensorrt else "off")
    plan = inputs.settle(chosen, host.inspect())
    say(planning.describe(plan))
    preflight.check(plan)
    return plan


def _passed_on(config_settings: Settings | None) -> Settings:
    return {k: v for k, v in (config_settings or {}).items() if not k.startswith("jetson.")}


def _hook(name: str, project: dict[str, Any], arguments: list[object], tools: Path | None) -> str:
    """scikit-build-core reads its process's folder and environment, so it gets its own process."""
    env = {key: value for key, value in os.environ.items() if not key.startswith("CMAKE_")}
    # CMake would install under it, and leave the wheel empty.
    env.pop("DESTDIR", None)
    env[metadata.VARIABLE] = json.dumps(project)
    if tools:
        env["PATH"] = f"{tools}{os.pathsep}{env.get('PATH', os.defpath)}"
        env.update(CMAKE_EXECUTABLE=str(tools / "cmake"), CMAKE_GENERATOR="Ninja")
    with tempfile.NamedTemporaryFile("r") as result:
        command = [sys.executable, "tools/run.py", "hook", name, json.dumps(arguments), result.name]
        if processes.run(command, cwd=ROOT, env=env, check=False, show=True).returncode:
            raise BuildError(ninja.STOPPED)
        return result.read()


def _wheel_hook(name: str, plan: Plan, out: Path, settings: Settings, *more: str | None) -> str:
    machine = plan.target.machine
    suffix = f".cpython-{plan.python_tag[2:]}-{machine}-linux-gnu.so"
    ours = {
        # Left alone, the tags would be those of the Python that runs the build.
        "wheel.tags": [f"{plan.python_tag}-{plan.python_tag}-linux_{machine}"],
        "cmake.define.JETSON_FOLDER": str(plan.folder),
        "cmake.define.JETSON_PYTHON": sys.executable,
        "cmake.define.JETSON_EXTENSION_SUFFIX": suffix,
        "cmake.define.JETSON_LIBRARIES": ";".join(pack.libraries(plan)),
    }
    arguments: list[object] = [str(out.resolve()), {**ours, **settings}, *more]
    return _hook(name, pack.project_metadata(plan), arguments, plan.provide("cmake") / "bin")


def build(plan: Plan, out: Path, settings: Settings, metadata_directory: str | None = None) -> Path:
    """Make the unrepaired linux_* wheel."""
    with plan.cache.holding(plan.folder):
        pack.write_extras(plan, workspace.prepare(plan))
        preflight.check_compiler(plan)
        for name in ("failure.txt", "build.log"):
            (plan.folder / name).unlink(missing_ok=True)
        try:
            return out / _wheel_hook("build_wheel", plan, out, settings, metadata_directory)
        except BuildError as error:
            failure = plan.folder / "failure.txt"
            raise BuildError(failure.read_text() if failure.exists() else error) from None


def build_wheel(
    wheel_directory: str,
    config_settings: Settings | None = None,
    metadata_directory: str | None = None,
) -> str:
    with reported():
        plan = _plan(config_settings, metadata_directory)
        out = Path(wheel_directory).resolve()
        wheel = build(plan, out, _passed_on(config_settings), metadata_directory)
        say(f"`nox -s finish -- WHEEL` repairs and audits it.{planning.tensorrt_notice(plan)}")
        return wheel.name


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: Settings | None = None
) -> str:
    with reported():
        plan, out = _plan(config_settings), Path(metadata_directory)
        return _wheel_hook(
            "prepare_metadata_for_build_wheel", plan, out, _passed_on(config_settings)
        )


def build_sdist(sdist_directory: str, config_settings: Settings | None = None) -> str:
    """The recipe alone. It has no label, because one sdist serves every target."""
    with reported():
        version = max((line.version for line in targets.all_lines()), key=Version)
        arguments: list[object] = [os.path.abspath(sdist_directory), _passed_on(config_settings)]
        return _hook("build_sdist", {"version": version, "dependencies": []}, arguments, None)


def build_editable(*arguments: object, **keywords: object) -> str:
    with reported():
        raise UsageError("This project makes wheels for another machine. Use `nox -s build`.")
