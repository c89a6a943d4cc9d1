"""Reads a wheel's manifest off its binaries, with the helper's reader. The audit has another."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from packaging.version import Version

from ort_jetson.board import elf
from ort_jetson.manifest import CPU, Manifest
from ort_jetson.versions import within

from ..spec.targets import Target
from .pack import PROVIDER_LIBRARIES


def describe(
    name: str,
    version: Version,
    python_tag: str,
    target: Target,
    tree: Path,
    record: Mapping[str, Any],
) -> Manifest:
    build = dict(record)
    binaries = {
        path: elf.read(path) for path in sorted(tree.rglob("*.so*")) if elf.machine_of(path)
    }
    provider_of = {library: provider for provider, library in PROVIDER_LIBRARIES.items()}
    providers: dict[str, set[str]] = {}
    for path, binary in binaries.items():
        outside = [n for n in binary.needed if not any(within(own.name, [n]) for own in binaries)]
        providers.setdefault(provider_of.get(path.name, CPU), set()).update(outside)
    versions = tuple(version for binary in binaries.values() for version in binary.requires)
    code = {path: elf.gpu_code(path) for path in binaries}
    needed = {soname for sonames in providers.values() for soname in sonames}
    return Manifest(
        name=name,
        version=str(version),
        target=target.name,
        title=target.title,
        machine=target.machine,
        python=python_tag,
        glibc=elf.newest(versions, "GLIBC"),
        glibcxx=elf.newest(versions, "GLIBCXX"),
        cxxabi=elf.newest(versions, "CXXABI"),
        l4t=target.l4t,
        cuda=target.cuda if len(providers) > 1 else None,
        sms=sorted({sm for sms, _ in code.values() for sm in sms}),
        ptx=sorted({sm for _, ptx in code.values() for sm in ptx}),
        providers={provider: sorted(sonames) for provider, sonames in providers.items()},
        packages={soname: deb for soname, deb in target.libraries.items() if soname in needed},
        flash_attention=any(b"flash_fwd_kernel" in p.read_bytes() for p in code if any(code[p])),
        max_opset=build.pop("max_opset", None),
        max_ir_version=build.pop("max_ir_version", None),
        build=build,
    )
