"""Reads targets.toml."""

import dataclasses
import functools
from typing import Any

from ..system.errors import UsageError
from ..system.project import ROOT, read_toml
from . import schema
from .schema import Line as Line
from .schema import Target as Target


@functools.cache
def _read() -> tuple[dict[str, Any], schema.Tables]:
    found = read_toml(ROOT / "targets.toml")
    return found, schema.check(found)


def tables() -> dict[str, Any]:
    """The whole file, once it has been checked."""
    return _read()[0]


def all_targets() -> list[Target]:
    """Those that can be built for."""
    return [target for target in with_adopting() if target.builds]


def with_adopting() -> list[Target]:
    return list(_read()[1].targets.values())


def get(name: str) -> Target:
    """The target with this name or alias."""
    known = {word: target for target in with_adopting() for word in (target.name, *target.aliases)}
    if (word := name.strip().lower()) not in known:
        raise UsageError(f"There is no target {name!r}. Choose one of: {', '.join(sorted(known))}.")
    return known[word]


def to_build(name: str) -> Target:
    if not (target := get(name)).builds:
        raise UsageError(target.not_built)
    return target


def adopted() -> list[schema.Adopted]:
    """The wheels that targets.toml lists, each under its target's own name."""
    return [
        dataclasses.replace(each, target=get(each.target).name, sha256=str(each.sha256).lower())
        for each in _read()[1].adopted
    ]


def line(name: str) -> Line:
    if name not in tables()["ort"]:
        raise UsageError(f"There is no line {name!r}. Choose from {', '.join(tables()['ort'])}.")
    found = _read()[1].ort[name]
    if found.based_on and not found.cmake:
        return dataclasses.replace(found, cmake=line(found.based_on).cmake)
    return found


def roles(target: Target) -> dict[str, str]:
    """The pattern of each role's kit."""
    own = line(target.ort).kits if target.ort else {}
    return {**tables()["default_kits"], **own, **target.kits}


def kit_for(role: str, target: Target, arch: str, python: str = "") -> str:
    if role not in roles(target):
        raise UsageError(
            f'targets.toml names no {role} kit for {target.name} or ort."{target.ort}".'
        )
    return roles(target)[role].format(host=arch, machine=target.machine, python=python)


def python_tag(python: str) -> str:
    return f"cp{python.replace('.', '')}"


def all_lines() -> list[Line]:
    return [line(name) for name in tables()["ort"]]
