"""Reads a wheel, tarball or .deb, ours or a stranger's, and says why it would fail on a target.

It judges by the bytes alone, and takes nothing on trust from the build.
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from ..spec.targets import Target
from ..system import wheels
from . import binary_rules, elf, libraries, package_rules
from .elf import Binary


@dataclass(frozen=True)
class Report:
    problems: list[str]
    # What could not be judged, for want of a library to compare with.
    unchecked: list[str]
    binaries: list[Binary]

    def __str__(self) -> str:
        lines = [f"FAIL       {problem}" for problem in self.problems]
        return "\n".join(lines + [f"unchecked  {note}" for note in self.unchecked])


def audit(package: Path, target: Target, places: libraries.Places) -> Report:
    claim = package_rules.claim_of(package)
    with tempfile.TemporaryDirectory() as scratch:
        folder = wheels.unpack(package, Path(scratch))
        binaries, problems = elf.read_all(folder)
        problems += package_rules.check(claim, folder, binaries, target)
    at_hand = libraries.AtHand(target, claim.python, places)
    unresolved, unchecked = binary_rules.undefined_symbols(binaries, at_hand)
    return Report(
        [*problems, *binary_rules.check(binaries, target), *unresolved], unchecked, binaries
    )
