"""Makes Debian's programs run on any Linux, by starting them with the C library in their kit."""

import os
from pathlib import Path

from ort_jetson.board.elf import machine_of

from ..system import files


def _is_program(path: Path) -> bool:
    return ".so" not in path.name and os.access(path, os.X_OK) and bool(machine_of(path))


def wrap_programs(kit: Path) -> None:
    """Replace each program, and each link to one, with a script that survives a move."""
    loader = next(kit.glob("lib/*-linux-gnu/ld-linux-*.so.*"))
    libraries = (loader.parent, kit / "usr/lib" / loader.parent.name)
    programs = {path: path.resolve() for path in kit.rglob("*") if _is_program(path)}
    for real in set(programs.values()):
        # It stays in its folder, because GCC finds its parts from there.
        real.rename(f"{real}.real")
    for path, real in programs.items():
        start, first, second, program = (
            f"$here/{os.path.relpath(to, path.parent)}" for to in (loader, *libraries, real)
        )
        script = f'exec "{start}" --library-path "{first}:{second}" "{program}.real" "$@"'
        files.write(path, f"#!/bin/sh\nhere=${{0%/*}}\n{script}\n", executable=True)
