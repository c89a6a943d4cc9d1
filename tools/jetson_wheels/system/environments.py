"""The virtual environments of the nox sessions. This runs before anything is installed."""

import fcntl
import os
import shutil
import sys
from pathlib import Path

from . import processes
from .errors import UnreachableError
from .project import ROOT, say, setting


def clean_variables() -> dict[str, str]:
    """Without those that make pip skip a package, or put it somewhere else."""
    dropped = {"PYTHONPATH", "PYTHONHOME", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_NO_DEPS"}
    # Container images often set this. Our tools would then compile their libraries at each start.
    dropped.add("PYTHONDONTWRITEBYTECODE")
    kept = {name: value for name, value in os.environ.items() if name not in dropped}
    return {**kept, "PIP_USER": "0"}


def provide(name: str, requirements: list[str], offline: bool, base: Path | None = None) -> Path:
    """nox would make one for each of twenty sessions, and ask the index on every run."""
    folder = Path(setting("ENVIRONMENTS") or ROOT / ".nox") / name
    python, stamp = folder / "bin/python", folder / "requirements.txt"
    wanted = "\n".join([f"# {base or sys.version} {folder}", *requirements])
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (python.exists() and stamp.exists() and stamp.read_text() == wanted):
            if offline:
                raise UnreachableError(f"{folder} is not set up. Run once without --offline.")
            say(f"Installing Python packages into {folder}")
            shutil.rmtree(folder, ignore_errors=True)
            # virtualenv comes with nox, and Debian leaves venv's pip to another package.
            maker = [str(base), "-m", "venv"] if base else [sys.executable, "-m", "virtualenv"]
            env = clean_variables()
            processes.run([*maker, folder], env=env)
            processes.run([python, "-m", "pip", "install", "--no-compile", *requirements], env=env)
            stamp.write_text(wanted)
    return python
