"""`nox -s lint`."""

import platform
import subprocess
from pathlib import Path

from ..cache import Cache
from ..project import ROOT, say
from ..provision import kits, locks


def main(argv: list[str]) -> int:
    linters: list[list[str | Path]] = [
        ["ruff", "check", "."],
        ["ruff", "format", "--check", "."],
        ["mypy"],
        ["zizmor", "--offline", "--quiet", ".github/workflows"],
    ]
    if (kit := f"actionlint-on-{platform.machine()}") in locks.names():
        program = kits.provide(kit, Cache.locate()) / "bin/actionlint"
        linters.append([program, *(ROOT / ".github/workflows").glob("*.yml")])
    else:
        say(f"actionlint did not run: there is no lock for {kit}")
    failed = False
    for command in linters:
        say(f"$ {Path(command[0]).name}")
        failed |= subprocess.run(command, cwd=ROOT).returncode != 0
    return int(failed)
