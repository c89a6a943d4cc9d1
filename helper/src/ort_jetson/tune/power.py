"""A Jetson's power mode, which sets its clocks and so every timing."""

from __future__ import annotations

import re

from ..board.rootfs import RootFS


def mode(fs: RootFS) -> str | None:
    """As `nvpmodel -q` names it. None on any other machine, and in most containers."""
    current = re.search(r"pmode:0*(\d+)", fs.text("/var/lib/nvpmodel/status"))
    if not current:
        return None
    pattern = rf"^\s*<\s*POWER_MODEL\s+ID={current[1]}\s+NAME=([^\s>]+)"
    named = re.search(pattern, fs.text("/etc/nvpmodel.conf"), re.M)
    return named[1] if named else f"number {current[1]}"
