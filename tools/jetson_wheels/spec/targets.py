"""Reads targets.toml."""

import dataclasses
import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from ..system.errors import UsageError
from ..system.project import ROOT, read_toml

T = TypeVar("T")


@dataclass(frozen=True)
class Target:
    """One JetPack, or one family of machines that a single wheel serves."""

    name: str
    title: str
    machine: str
    ubuntu: str
    python: str
    glibc: str
    glibcxx: str
    cxxabi: str
    cuda: str
    cudnn: str
    sms: list[int]
    cpu: str
    ort: str
    kits: dict[str, str]
    libraries: dict[str, str]
    tensorrt: str | None = None
    qemu_cpu: str = "max"
    l4t: list[str] = field(default_factory=list)
    aliases: list[str] = field(default_factory=list)
    extra_platform_tags: list[str] = field(default_factory=list)
    flash_attention: bool = True
    options: dict[str, str] = field(default_factory=dict)
    build_number: int = 1
    experimental: bool = False

    @property
    def platform_tags(self) -> list[str]:
        manylinux = f"manylinux_{self.glibc.replace('.', '_')}_{self.machine}"
        return sorted([manylinux, *self.extra_platform_tags])


@dataclass(frozen=True)
class Line:
    """One release of ONNX Runtime, with what is needed to build it."""

    name: str
    version: str
    commit: str
    debian_kit: str | None = None
    debian_patches: dict[str, str] = field(default_factory=dict)
    options: dict[str, str] = field(default_factory=dict)
    # The line whose `cmake` table this one uses, unless it has its own.
    based_on: str | None = None
    cmake: dict[str, dict[str, str]] = field(default_factory=dict)
    kits: dict[str, str] = field(default_factory=dict)
    recipes: dict[str, Any] = field(default_factory=dict)
    refused_on_cuda: dict[str, str] = field(default_factory=dict)
    attention_sms: dict[str, list[int]] = field(default_factory=dict)

    @property
    def patches(self) -> Path:
        return ROOT / "patches" / self.name


@functools.cache
def tables() -> dict[str, Any]:
    path = ROOT / "targets.toml"
    found = read_toml(path)
    for name in ("targets", "unsupported", "ort", "parts", "default_kits", "kits"):
        if name not in found:
            raise UsageError(f"{path} has no [{name}] table. Restore it from git.")
    return found


def _load(kind: type[T], section: str, name: str) -> T:
    try:
        return kind(**{"name": name, **tables()[section][name]})
    except (KeyError, TypeError) as error:
        keys = ", ".join(f.name for f in dataclasses.fields(kind)[1:])  # type: ignore[arg-type]
        raise UsageError(
            f"[{section}.{name}] in targets.toml is missing or wrong: {error}. Its keys are {keys}."
        ) from None


def all_targets() -> list[Target]:
    return [_load(Target, "targets", name) for name in tables()["targets"]]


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
    found = _load(Line, "ort", name)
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
