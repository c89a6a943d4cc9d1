"""Where this checkout keeps its data, and the settings that come from the environment."""

import os
import sys
from pathlib import Path
from typing import Any

from .errors import UsageError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ROOT = Path(__file__).resolve().parents[3]


def read_text(path: Path) -> str:
    """Read a file that a person may have saved with a BOM or CRLF line ends."""
    return path.read_text(encoding="utf-8-sig", errors="surrogateescape")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}. Correct that line.") from None


def setting(name: str) -> str | None:
    """The value of JETSON_WHEELS_<name>, where empty means unset."""
    return os.environ.get(f"JETSON_WHEELS_{name}") or None


def say(message: str) -> None:
    # Flushed, so that it keeps its place among the output of child processes.
    print(message, flush=True)
