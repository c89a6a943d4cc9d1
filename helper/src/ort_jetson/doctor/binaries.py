"""Faults in how the installed binaries match the machine, with a manifest or without."""

from __future__ import annotations

import posixpath
import re
import shlex
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Iterable, Iterator

from .. import receipt
from ..board import elf
from ..board.libraries import Missing, is_driver
from ..board.machine import Machine
from ..environment import EXTENSION, Copy
from ..manifest import CPU, CUDA, TENSORRT, Manifest, ManifestError, misfits
from ..versions import numbers
from .findings import Finding

_LIBRARIES = {
    CPU: f"{EXTENSION}*.so",
    CUDA: "libonnxruntime_providers_cuda.so",
    TENSORRT: "libonnxruntime_providers_tensorrt.so",
}
_CODES = {"sm": "wrong-sm", "jetpack": "wrong-jetpack", "cuda": "wrong-jetpack"}
# How NVIDIA names its packages, for the libraries that no manifest speaks of.
_PACKAGES = (
    (r"lib(cudart|nvrtc|cupti)", "cuda-{name}-{cuda}"),
    (r"lib(cublas|cufft|curand|cusparse|cudla|nvjitlink)(lt)?", "lib{name}-{cuda}"),
    (r"lib(cudnn)\w*", "libcudnn{major}{cudnn_suffix}"),
    (r"lib(nvinfer)_plugin", "libnvinfer-plugin{major}"),
    (r"lib(nvinfer)", "libnvinfer{major}"),
    (r"lib(nvonnxparser)", "libnvonnxparsers{major}"),
    (r"lib(nvdla_compiler)", "nvidia-l4t-dla-compiler"),
    (r"lib(cuda|nvcudla)", "nvidia-l4t-cuda"),
    (r"lib(nvos|nvrm_\w+)", "nvidia-l4t-core"),
)


@dataclass(frozen=True)
class Build:
    """The installed build: its manifest, or as much of one as its binaries tell."""

    manifest: Manifest
    ours: bool
    libraries: dict[str, Path]  # by provider


def inspect(copy: Copy, machine: Machine) -> Build:
    libraries, binaries = {}, {}
    for provider, pattern in _LIBRARIES.items():
        for path in sorted(copy.package.glob(f"capi/{pattern}"))[:1]:
            with suppress(elf.ElfError):  # RECORD's hashes tell of a damaged file
                binaries[provider], libraries[provider] = elf.read(path), path
    with suppress(ManifestError):
        if manifest := copy.owners and copy.owners[0].manifest():
            return Build(manifest, True, libraries)
    sms: list[int] = []
    ptx: list[int] = []
    with suppress(elf.ElfError, KeyError):
        sms, ptx = elf.gpu_code(libraries[CUDA])
    required = tuple(version for binary in binaries.values() for version in binary.requires)
    tag = re.search(r"cpython-([0-9]+)", libraries[CPU].name) if CPU in libraries else None
    manifest = Manifest(
        name=copy.owners[0].name if copy.owners else "onnxruntime",
        version=copy.owners[0].version if copy.owners else "unknown",
        target="unknown",
        machine=next((binary.machine for binary in binaries.values()), machine.machine or ""),
        python=f"cp{tag[1]}" if tag else "cp{}{}".format(*sys.version_info),
        glibc=elf.newest(required, "GLIBC"),
        glibcxx=elf.newest(required, "GLIBCXX"),
        cxxabi=elf.newest(required, "CXXABI"),
        sms=sms,
        ptx=ptx,
        providers={provider: binary.needed for provider, binary in binaries.items()},
    )
    return Build(manifest, False, libraries)


def cuda_version(build: Build) -> str | None:
    sonames = " ".join(build.manifest.providers.get(CUDA, ()))
    match = re.search(r"libcu(?:dart|blas)\.so\.([0-9]+)", sonames)
    return build.manifest.cuda or (match[1] if match else None)


def check_fit(build: Build, machine: Machine) -> Iterator[Finding]:
    for misfit in misfits(build.manifest, machine):
        if misfit.kind != "library":  # check_libraries goes deeper
            yield Finding(
                _CODES.get(misfit.kind, "wrong-platform"),
                f"this wheel does not fit: {misfit}",
                receipt.install_command(same_wheel=False),
            )


def missing_libraries(build: Build, machine: Machine) -> dict[str, list[Missing]]:
    """By provider, at any depth."""
    found = machine.libraries
    return {name: found.missing(str(path)) for name, path in build.libraries.items() if found}


def named_in(log: str, machine: Machine) -> list[Missing]:
    """Libraries that failed to load while running: cuDNN and TensorRT open their parts late."""
    names = re.findall(r"(lib[\w+-]+\.so[.0-9]*): (?:cannot open shared|file too short)", log)
    for choices in re.findall(r"Unable to load any of \{([^}]*)\}", log):
        names += re.findall(r"lib[\w+-]+\.so\.[0-9]+(?![.0-9])", choices)
    find = machine.libraries.find if machine.libraries else lambda name: None
    return [Missing(name, (), elsewhere=find(name)) for name in dict.fromkeys(names)]


def check_libraries(faults: Iterable[Missing], build: Build, machine: Machine) -> Iterator[Finding]:
    unique = {fault.soname: fault for fault in reversed(list(faults))}
    ordered = [fault for _, fault in sorted(unique.items())]
    moved = [fault.elsewhere for fault in ordered if fault.elsewhere and not fault.unusable]
    absent = [fault for fault in ordered if fault.elsewhere not in moved]
    if moved:
        folders = shlex.quote(":".join(dict.fromkeys(map(posixpath.dirname, moved))))
        yield Finding(
            "library-path",
            "these libraries are in folders that the loader does not search:\n" + "\n".join(moved),
            f"export LD_LIBRARY_PATH={folders}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}",
        )
    if absent:
        yield from _absent(absent, build, machine)


def _absent(faults: list[Missing], build: Build, machine: Machine) -> Iterator[Finding]:
    lines, packages, other_major, on_host = [], [], [], False
    for fault in faults:
        package = _package(fault.soname, build, machine)
        stem = fault.soname.partition(".so")[0]
        others = set(machine.libraries.sonames(stem) if machine.libraries else ()) - {fault.soname}
        other_major += [f"it wants {fault.soname}, not {other}" for other in sorted(others)]
        on_host |= machine.container and is_driver(fault.soname)
        notes = [
            f"needed by {' > '.join(fault.chain)}" if fault.chain[1:] else "",
            f"{fault.unusable} is empty or damaged" if fault.unusable else "",
            f"this machine has {', '.join(sorted(others))}" if others else "",
            f"apt package {package}" if package else "",
        ]
        detail = "; ".join(filter(None, notes))
        lines.append(fault.soname + (f" ({detail})" if detail else ""))
        packages += [package] if package else []
    fix = receipt.install_command(same_wheel=False)
    if other_major and not build.manifest.lists(machine.l4t):
        swaps = "; ".join(other_major)
        yield Finding("wrong-jetpack", f"this wheel is for another JetPack or CUDA: {swaps}", fix)
    elif packages:
        again = ["--reinstall"] if any(fault.unusable for fault in faults) else []
        fix = shlex.join(["sudo", "apt", "install", *again, *sorted(set(packages))])
    if on_host:
        lines.append("A container gets the driver's libraries from its host: run the fix there.")
    yield Finding("missing-library", "these libraries are missing:\n" + "\n".join(lines), fix)


def _package(soname: str, build: Build, machine: Machine) -> str | None:
    if soname in build.manifest.packages:
        return build.manifest.packages[soname]
    stem, _, version = soname.lower().partition(".so")
    major = next(iter(numbers(version[1:])), 0)
    wanted, found = numbers(cuda_version(build) or ""), numbers(machine.cuda or "")
    cuda = found if not wanted or (found[:1] == wanted[:1] and not wanted[1:]) else wanted
    for pattern, package in _PACKAGES:
        if match := re.fullmatch(pattern, stem):
            if not cuda and ("{cuda}" in package or (match[1] == "cudnn" and major >= 9)):
                return None
            return package.format(
                name=match[1],
                # apt takes a pattern, and a JetPack has one minor version of CUDA.
                cuda="-".join(map(str, (*cuda, "*")[:2])),
                major=major,
                cudnn_suffix=f"-cuda-{cuda[0]}" if cuda and major >= 9 else "",
            )
    return None
