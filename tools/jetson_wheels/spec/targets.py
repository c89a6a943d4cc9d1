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
    return list(_read()[1].targets.values())


def get(name: str) -> Target:
    """The target with this name or alias."""
    known = {word: target for target in all_targets() for word in (target.name, *target.aliases)}
    word = name.strip().lower()
    if word in known:
        return known[word]
    if word in tables()["unsupported"]:
        raise UsageError(tables()["unsupported"][word]["why"])
    raise UsageError(f"There is no target {name!r}. Choose one of: {', '.join(sorted(known))}.")


def line(name: str) -> Line:
    if name not in tables()["ort"]:
        raise UsageError(f"There is no line {name!r}. Choose from {', '.join(tables()['ort'])}.")
    found = _read()[1].ort[name]
    if found.based_on and not found.cmake:
        return dataclasses.replace(found, cmake=line(found.based_on).cmake)
    return found


def roles(target: Target) -> dict[str, str]:
    """The pattern of each role's kit."""
    return {**tables()["default_kits"], **line(target.ort).kits, **target.kits}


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
