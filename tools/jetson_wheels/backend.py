"""The PEP 517 backend: settles a plan, provides what it needs, and calls scikit-build-core."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from email.parser import HeaderParser
from pathlib import Path

from packaging.version import Version
from scikit_build_core import build as scikit_build

from . import metadata
from . import plan as planning
from .compile import ninja, preflight, workspace
from .package import pack
from .plan import Plan
from .provision import host
from .spec import options, targets
from .spec.label import Label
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
    plan = planning.make(chosen, host.inspect())
    say(planning.describe(plan))
    preflight.check(plan)
    return plan


def _passed_on(config_settings: Settings | None) -> Settings:
    return {k: v for k, v in (config_settings or {}).items() if not k.startswith("jetson.")}


def _settings(plan: Plan) -> Settings:
    machine = plan.target.machine
    suffix = f".cpython-{plan.python_tag[2:]}-{machine}-linux-gnu.so"
    return {
        # Left alone, the tags would be those of the Python that runs the build.
        "wheel.tags": [f"{plan.python_tag}-{plan.python_tag}-linux_{machine}"],
        "cmake.define.JETSON_FOLDER": str(plan.folder),
        "cmake.define.JETSON_PYTHON": sys.executable,
        "cmake.define.JETSON_EXTENSION_SUFFIX": suffix,
        "cmake.define.JETSON_LIBRARIES": ";".join(pack.libraries(plan)),
    }


@contextmanager
def _with_our_cmake(plan: Plan) -> Iterator[None]:
    before, cwd = dict(os.environ), Path.cwd()
    tools = plan.provide("cmake") / "bin"
    for name in [name for name in before if name.startswith("CMAKE_")]:
        del os.environ[name]
    os.environ["PATH"] = f"{tools}{os.pathsep}{before.get('PATH', os.defpath)}"
    os.environ.update(CMAKE_EXECUTABLE=str(tools / "cmake"), CMAKE_GENERATOR="Ninja")
    os.chdir(ROOT)
    try:
        yield
    finally:
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(before)


def build(plan: Plan, out: Path, settings: Settings, metadata_directory: str | None = None) -> Path:
    """Make the unrepaired linux_* wheel."""
    with plan.cache.holding(plan.folder):
        pack.write_extras(plan, workspace.prepare(plan))
        preflight.check_compiler(plan)
        metadata.settled = pack.project_metadata(plan)
        for name in ("failure.txt", "build.log"):
            (plan.folder / name).unlink(missing_ok=True)
        try:
            with _with_our_cmake(plan):
                settings = {**_settings(plan), **settings}
                return out / scikit_build.build_wheel(str(out), settings, metadata_directory)
        except SystemExit:
            failure = plan.folder / "failure.txt"
            raise BuildError(failure.read_text() if failure.exists() else ninja.STOPPED) from None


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
        plan = _plan(config_settings)
        metadata.settled = pack.project_metadata(plan)
        settings = {**_settings(plan), **_passed_on(config_settings)}
        with _with_our_cmake(plan):
            return scikit_build.prepare_metadata_for_build_wheel(metadata_directory, settings)


def build_sdist(sdist_directory: str, config_settings: Settings | None = None) -> str:
    """The recipe alone. It has no label, because one sdist serves every target."""
    with reported():
        version = max(Version(targets.line(name).version) for name in targets.tables()["ort"])
        metadata.settled = {"version": str(version), "dependencies": []}
        return scikit_build.build_sdist(sdist_directory, _passed_on(config_settings))


def build_editable(*arguments: object, **keywords: object) -> str:
    with reported():
        raise UsageError("This project makes wheels for another machine. Use `nox -s build`.")
