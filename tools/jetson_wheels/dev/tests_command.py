"""`nox -s tests`."""

import os
import platform
import sys
from pathlib import Path
from subprocess import Popen
from tempfile import TemporaryFile
from typing import IO

from ..system import environments
from ..system.project import ROOT
from .programs import locked_program

# The helper's tests that JetPack 5's Python skips, for want of NumPy 2 and onnx.
NEED_A_NEWER_PYTHON = ["-k", "numpy or reference"]


def _start(python: Path, folder: Path, *arguments: str, log: IO[str] | None = None) -> Popen[bytes]:
    command = [str(python), "-m", "pytest", "-q", *arguments]
    env = {**os.environ, "PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
    return Popen(command, cwd=folder, env=env, stdout=log, stderr=log)


def main(argv: list[str]) -> int:
    """With arguments, runs the build side's pytest with those alone."""
    here, parallel = Path(sys.executable), ["-n", "auto", "--maxprocesses=4", "--dist=worksteal"]
    if nginx := locked_program("nginx-on", "bin"):
        os.environ["PATH"] = f"{nginx}{os.pathsep}{os.environ['PATH']}"
    if argv:
        return int(_start(here, ROOT, *argv).wait() != 0)
    helper_python = here
    # The aarch64 kit of that name has headers alone.
    if platform.machine() == "x86_64" and (oldest := locked_program("python-3.8", "bin/python3")):
        wanted = ["pytest", "pytest-xdist", "hypothesis", "uv"]
        helper_python = environments.provide("helper", wanted, offline=False, base=oldest)
    # The helper's tests use the cores while the build side's wait for downloads and for each other.
    with TemporaryFile("w+") as oldest_log, TemporaryFile("w+") as newer_log:
        runs = [
            _start(here, ROOT, *parallel, "-m", "not slow"),
            _start(helper_python, ROOT / "helper", *parallel, log=oldest_log),
            _start(here, ROOT / "helper", *NEED_A_NEWER_PYTHON, log=newer_log),
        ]
        codes = [run.wait() for run in runs]
        for python, log in ((helper_python, oldest_log), (here, newer_log)):
            log.seek(0)
            print(f"The helper's tests, on {python}:\n{log.read()}", end="")
    return int(any(codes))
