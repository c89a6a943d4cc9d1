"""The project's own checks, with the programs that they need provided as kits."""

import platform
from pathlib import Path

from ..cache import Cache
from ..project import say
from ..provision import kits, locks


def locked_program(kit: str, path: str) -> Path | None:
    if (name := f"{kit}-on-{platform.machine()}") in locks.names():
        return kits.provide(name, Cache.locate()) / path
    say(f"Going on without {kit}: there is no lock for {name}")
    return None
