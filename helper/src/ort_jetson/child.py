"""Calling a function in another Python process, which is free to crash or hang."""

from __future__ import annotations

import faulthandler
import importlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable

from .errors import Error
from .invocation import HOME

# The child gets this very package, and otherwise the import path of any other program.
_START = """\
import sys
sys.path[:] = [sys.argv[1], *filter(None, sys.path)]
from ort_jetson import child
del sys.path[0]
child.serve(*sys.argv[2:])
"""


@dataclass(frozen=True)
class Outcome:
    value: Any = None
    failure: str | None = None  # an exception, a signal or a time-out, in words
    exit_code: int | None = None  # if the exception was one of ours
    died: bool = False  # by a signal or the time-out
    output: str = ""

    @property
    def text(self) -> str:
        return f"{self.output}\n{self.failure or ''}"


def call(
    function: Callable[..., object],
    *arguments: object,
    timeout: float | None = None,
    tick: Callable[[float], None] = lambda seconds: None,
) -> Outcome:
    """Arguments and result travel as JSON. `tick` is given the elapsed time once a second."""
    with tempfile.TemporaryDirectory(prefix="ort-jetson-") as folder:
        result, log = Path(folder, "result"), Path(folder, "log")
        flags = {"-I": sys.flags.isolated, "-s": sys.flags.no_user_site}
        isolation = [flag for flag, on in flags.items() if on]
        task = [function.__module__, function.__name__, json.dumps(arguments), str(result)]
        with log.open("wb") as output:
            process = subprocess.Popen(
                [sys.executable, *isolation, "-u", "-c", _START, str(HOME), *task],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            status = _wait(process, timeout, tick)
        finally:
            process.kill()
        text = without_colour(log.read_text("utf-8", "replace"))
        if status is None:
            return Outcome(failure=f"no answer in {timeout:g} s", died=True, output=text)
        if status < 0:
            death = f"killed by signal {-status} ({signal.strsignal(-status)})"
            return Outcome(failure=death, died=True, output=text)
        if not result.exists():
            return Outcome(failure=f"exited with status {status}", died=True, output=text)
        return Outcome(**json.loads(result.read_text("utf-8")), output=text)


def without_colour(log: str) -> str:
    return re.sub(r"\x1b\[[0-9;]*m", "", log)


def _wait(
    process: subprocess.Popen[bytes], timeout: float | None, tick: Callable[[float], None]
) -> int | None:
    start = time.monotonic()
    while True:
        try:
            return process.wait(1)
        except subprocess.TimeoutExpired:
            elapsed = time.monotonic() - start
            if timeout is not None and elapsed >= timeout:
                return None
            tick(elapsed)


def serve(module: str, name: str, arguments: str, result: str) -> None:
    faulthandler.enable()
    try:
        answer = {"value": getattr(importlib.import_module(module), name)(*json.loads(arguments))}
    except Error as error:
        answer = {"failure": str(error), "exit_code": error.exit_code}
    except Exception as error:
        answer = {"failure": f"{type(error).__name__}: {error}".strip()}
    Path(result).write_text(json.dumps(answer), "utf-8")
    # The answer stands even if a library would crash while it unloads.
    os._exit(0)
