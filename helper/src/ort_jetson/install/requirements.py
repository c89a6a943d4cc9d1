"""Which of a wheel's requirements the environment lacks. Whatever serves is left alone."""

from __future__ import annotations

import operator
import re
import zipfile
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from importlib.util import find_spec
from pathlib import Path
from typing import Iterable, Mapping

from ..environment import Distribution
from ..errors import Error
from ..index.listing import canonical
from ..versions import numbers

_REQUIREMENT = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(?:\[[^\]]*\])?\s*\(?([^;()]*)\)?\s*(;.*)?")
_COMPARE = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
# Debian has versions, such as 0.23ubuntu1, that pip refuses in a constraint.
_PLAIN_VERSION = re.compile(r"[0-9]+(\.[0-9]+)*((a|b|rc)[0-9]+)?(\.post[0-9]+)?(\.dev[0-9]+)?")


@dataclass(frozen=True)
class Needs:
    requirements: list[str]
    constraints: list[str]  # they keep the installer from changing anything but `outdated`
    outdated: list[Distribution]


def of_wheel(wheel: Path) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            if re.fullmatch(r"[^/]+\.dist-info/METADATA", name):
                lines = BytesHeaderParser().parsebytes(archive.read(name)).get_all("Requires-Dist")
                return [" ".join(str(line).split()) for line in lines or ()]
    raise Error(f"{wheel.name} has no METADATA, so it is not a wheel; build or copy it again")


def needs(requirements: Iterable[str], installed: Mapping[str, Distribution]) -> Needs:
    wanted = {}
    for requirement in requirements:
        match = _REQUIREMENT.fullmatch(requirement)
        if match is None:
            raise Error(f"the wheel's requirement {requirement!r} is not valid; build it again")
        name = canonical(match[1])
        met = name in installed and _satisfies(installed[name].version, match[2])
        if not (met or re.search(r"\bextra\s*==", match[3] or "")):
            wanted[requirement] = name
    constraints = [
        f"{name}=={dist.version}"
        for name, dist in sorted(installed.items())
        if name not in wanted.values()
        and re.fullmatch(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?", name)
        and _PLAIN_VERSION.fullmatch(dist.version)
    ]
    if "numpy" in wanted.values() and _needs_numpy_1(installed):
        constraints.append("numpy<2")
    outdated = [dist for name, dist in installed.items() if name in wanted.values()]
    return Needs(list(wanted), constraints, outdated)


def _needs_numpy_1(installed: Mapping[str, Distribution]) -> bool:
    """Whatever was compiled against NumPy 1, as JetPack's OpenCV was, fails to import under 2."""
    if "numpy" in installed:
        return numbers(installed["numpy"].version) < (2,)
    return find_spec("cv2") is not None


def _satisfies(version: str, specifier: str) -> bool:
    """False also for a clause that is not a plain bound: the installer then decides."""
    for clause in filter(None, specifier.replace(" ", "").split(",")):
        match = re.fullmatch(r"([<>]=?)([0-9.]+)", clause)
        if not (match and _COMPARE[match[1]](_padded(version), _padded(match[2]))):
            return False
    return True


def _padded(version: str) -> tuple[int, ...]:
    return (*numbers(version), 0, 0, 0, 0)[:4]
