"""The programs that the project's own checks need, provided as kits."""

import platform
from pathlib import Path

from ..provision import kits, locks
from ..system.cache import Cache
from ..system.project import say


def locked_program(kit: str, path: str) -> Path | None:
    if (name := f"{kit}-{platform.machine()}") in locks.names():
        return kits.provide(name, Cache.locate()) / path
    say(f"Going on without {name}, which has no lock")
    return None
