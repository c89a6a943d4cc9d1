"""The parts of ONNX Runtime's Python interface that need care."""

from __future__ import annotations

import contextlib
import importlib
import io
import os
import re
import sys
import tempfile
import threading
from typing import Any, Iterator, Sequence

from .. import invocation
from ..child import without_colour
from ..errors import Error

# "2025-03-01 10:00:00.1 [W:onnxruntime:Default, file.cc:12 Function] message"
_LOG_PREFIX = re.compile(r"^.*?\[([VIWEF]):onnxruntime:[^\]]*\] ?")
_COMPLAINT = re.compile(
    r"\[[EF]:onnxruntime:|Failed to create \w+Provider|^(EP Error|Unable to load|Could not load)"
)
_STDERR = threading.Lock()  # the process has one, so two threads must not both swap it


def load() -> Any:
    try:
        return importlib.import_module("onnxruntime")
    except ImportError as error:
        raise Error(
            f"onnxruntime cannot be imported: {error}\nRun: {invocation.command('doctor')}"
        ) from error


def session_options(ort: Any, given: Any = None) -> Any:
    options = given or ort.SessionOptions()
    allowed = len(os.sched_getaffinity(0))
    # Left to itself, ORT pins a thread to every core, even one that is off or outside the cpuset.
    if options.intra_op_num_threads == 0 and allowed < os.sysconf("SC_NPROCESSORS_CONF"):
        options.intra_op_num_threads = allowed
    return options


def create(ort: Any, source: str | bytes, options: Any, providers: Sequence[object]) -> Any:
    """A plain InferenceSession, or ORT's own error where it would print that and use the CPU."""

    class Unforgiving(ort.InferenceSession):  # type: ignore[misc]
        # The constructor switches the fallback on, and 1.21 has no argument against that.
        _enable_fallback = property(lambda self: False, lambda self, value: None)

    session = Unforgiving(source, options, list(providers))
    session.__class__ = ort.InferenceSession
    session.disable_fallback()  # or a failed run would move it to the CPU for good
    return session


def complaints(log: str) -> list[str]:
    """The lines of ORT's output that say why something failed, without their prefixes."""
    lines = (_LOG_PREFIX.sub("", line) for line in log.splitlines() if _COMPLAINT.search(line))
    found = list(dict.fromkeys(map(_without_source, lines)))
    # ORT follows a cause with general advice, which is worth showing only on its own.
    return [line for line in found if "GPU requirements page" not in line] or found


def _without_source(message: str) -> str:
    """ORT wraps the cause in its source file, a whole C++ signature, and the options in use."""
    for noise in (
        r" when using \[.*",
        r"^.*\[ONNXRuntimeError\] : \d+ : \w+ : ",
        r"^(EP Error )?(\S+\.(cc|h):\d+ .*?\)( const)?( \[with [^\]]*\])? )*",
    ):
        message = re.sub(noise, "", message)
    return message.strip()[:600]


@contextlib.contextmanager
def captured() -> Iterator[io.StringIO]:
    """Collect what ORT writes, from C++ and from Python. The text is there after the block.

    Whatever else reaches stderr meanwhile, warnings included, is passed on afterwards.
    """
    log = io.StringIO()
    with _STDERR, tempfile.TemporaryFile() as file, contextlib.redirect_stdout(log):
        sys.stderr.flush()
        stderr = os.dup(2)
        os.dup2(file.fileno(), 2)
        try:
            yield log
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
            file.seek(0)
            text = without_colour(file.read().decode("utf-8", "replace"))
            log.write(text)
            verbose = False
            for line in text.splitlines(keepends=True):
                match = _LOG_PREFIX.match(line)
                # The session's options are logged over several lines.
                verbose = match[1] in "VI" if match else verbose and line[:1] in " }\n"
                if not verbose:
                    sys.stderr.write(line)
