"""`nox -s tests`."""

import os
import platform
import subprocess
import sys
from pathlib import Path

from ..system import environments
from ..system.project import ROOT
from .programs import locked_program

# The helper's tests that JetPack 5's Python skips, for want of NumPy 2 and onnx.
NEED_A_NEWER_PYTHON = ["-k", "numpy or reference"]


def _pytest(python: Path, folder: Path, *arguments: str) -> bool:
    command = [str(python), "-m", "pytest", "-q", *arguments]
    path = f"{python.parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(command, cwd=folder, env={**os.environ, "PATH": path}).returncode == 0


def main(argv: list[str]) -> int:
    """With arguments, runs the build side's pytest with those alone."""
    here, parallel = Path(sys.executable), ["-n", "auto", "--maxprocesses=4", "--dist=worksteal"]
    if nginx := locked_program("nginx-on", "bin"):
        os.environ["PATH"] = f"{nginx}{os.pathsep}{os.environ['PATH']}"
    if argv:
        return int(not _pytest(here, ROOT, *argv))
    helper_python = here
    # The aarch64 kit of that name has headers alone.
    if platform.machine() == "x86_64" and (oldest := locked_program("python-3.8", "bin/python3")):
        wanted = ["pytest", "pytest-xdist", "hypothesis", "uv"]
        helper_python = environments.provide("helper", wanted, offline=False, base=oldest)
    passed = [
        _pytest(helper_python, ROOT / "helper", *parallel),
        _pytest(here, ROOT / "helper", *NEED_A_NEWER_PYTHON),
        _pytest(here, ROOT, *parallel),
    ]
    return int(not all(passed))
