"""Reads a wheel's manifest off its binaries."""

from collections.abc import Mapping
from typing import Any

from packaging.version import Version

from ort_jetson.manifest import CPU, Manifest

from ..audit import elf
from ..audit.elf import Binary
from ..spec.targets import Target
from .pack import PROVIDER_LIBRARIES


def describe(
    name: str,
    version: Version,
    python_tag: str,
    target: Target,
    binaries: list[Binary],
    record: Mapping[str, Any],
) -> Manifest:
    own = {binary.soname or binary.name for binary in binaries}
    provider_of = {library: provider for provider, library in PROVIDER_LIBRARIES.items()}
    providers: dict[str, set[str]] = {}
    for binary in binaries:
        providers.setdefault(provider_of.get(binary.name, CPU), set()).update(
            set(binary.needed) - own
        )
    needed = {soname for sonames in providers.values() for soname in sonames}
    return Manifest(
        name=name,
        version=str(version),
        target=target.name,
        title=target.title,
        machine=target.machine,
        python=python_tag,
        glibc=elf.floor(binaries, "GLIBC"),
        glibcxx=elf.floor(binaries, "GLIBCXX"),
        cxxabi=elf.floor(binaries, "CXXABI"),
        l4t=target.l4t,
        cuda=target.cuda if len(providers) > 1 else None,
        sms=sorted({sm for binary in binaries for sm in binary.sms}),
        ptx=sorted({sm for binary in binaries for sm in binary.ptx}),
        providers={provider: sorted(sonames) for provider, sonames in providers.items()},
        packages={soname: deb for soname, deb in target.libraries.items() if soname in needed},
        flash_attention=any(binary.flash_attention for binary in binaries),
        build=record,
    )
