"""`nox -s lint`."""

import subprocess
from pathlib import Path

from ..system.project import ROOT, say
from .programs import locked_program


def main(argv: list[str]) -> int:
    linters: list[list[str | Path]] = [
        ["ruff", "check", "."],
        ["ruff", "format", "--check", "."],
        ["mypy"],
        ["zizmor", "--offline", "--quiet", ".github/workflows"],
    ]
    if program := locked_program("actionlint", "bin/actionlint"):
        linters.append([program, *(ROOT / ".github/workflows").glob("*.yml")])
    failed = False
    for command in linters:
        say(f"$ {Path(command[0]).name}")
        failed |= subprocess.run(command, cwd=ROOT).returncode != 0
    return int(failed)
