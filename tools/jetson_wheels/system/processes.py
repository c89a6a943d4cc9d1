"""Runs other programs, and turns their failures into ours."""

import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from .errors import BuildError


def run(
    command: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str | None = None,
    check: bool = True,
    show: bool = False,
) -> subprocess.CompletedProcess[str]:
    """Run `command` with its output captured, unless it is to `show` it."""
    words = [str(word) for word in command]
    try:
        result = subprocess.run(
            words,
            cwd=cwd,
            env=env,
            input=stdin or "",
            capture_output=not show,
            encoding="utf-8",
            errors="surrogateescape",
        )
    except FileNotFoundError:
        raise BuildError(f"{words[0]} is not installed. Install it and try again.") from None
    if check and result.returncode:
        output = "" if show else result.stdout + result.stderr
        tail = "\n".join(output.strip().splitlines()[-25:])
        raise BuildError(f"`{shlex.join(words)}` exited with {result.returncode}:\n{tail}")
    return result
