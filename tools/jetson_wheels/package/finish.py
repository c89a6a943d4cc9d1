"""Turns the backend's linux_* wheel into an audited one, with the files that go beside it."""

import json
import re
import shutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from packaging.version import Version

from ort_jetson.manifest import FILE_NAME
from ort_jetson.versions import numbers

from ..audit import audit, elf
from ..audit.binary_rules import NVIDIA
from ..audit.package_rules import target_of
from ..compile import toolchain
from ..provision import host, kits
from ..spec import targets
from ..spec.label import Label
from ..spec.targets import Target
from ..system import processes, wheels
from ..system.cache import Cache
from ..system.errors import BuildError, UsageError
from ..system.project import ROOT, say
from . import empty_wheel, manifest, tarball
from .pack import RECORD_NAME


def _strip(tree: Path, symbols: Path, target: Target, cache: Cache) -> None:
    compiler = kits.provide(targets.kit_for("compiler", target, host.inspect().arch), cache)
    objcopy = toolchain.program(compiler, target.machine, "objcopy")
    symbols.mkdir()
    for path in filter(elf.is_elf, sorted(tree.rglob("*.so*"))):
        processes.run([objcopy, "--only-keep-debug", path, symbols / f"{path.name}.debug"])
        # A debugger finds the symbols by build ID.
        processes.run([objcopy, "--strip-unneeded", path])
        if bytes(cache.root) in path.read_bytes():
            raise BuildError(f"{path.name} holds the build path {cache.root}. Find what put it in.")


def _repair(wheel: Path, target: Target, scratch: Path) -> Path:
    # On x86-64, auditwheel takes no aarch64 tag but `auto`.
    command = [sys.executable, "-m", "auditwheel", "repair", "--plat=auto", "-z", "0"]
    excludes = [f"--exclude={prefix}*" for prefix in NVIDIA]
    processes.run([*command, *excludes, "--wheel-dir", scratch / "repaired", wheel])
    repaired = next((scratch / "repaired").glob("*.whl"))
    minors = [int(minor) for minor in re.findall(r"manylinux_2_(\d+)_", repaired.name)]
    if not minors or (2, min(minors)) > numbers(target.glibc):
        raise BuildError(
            f"auditwheel made {repaired.name}, which asks for more than {target.title}'s glibc "
            f"{target.glibc}. Build it with the target's locked compiler and sysroot."
        )
    return repaired


def _relabel(tree: Path, distribution: str, version: Version, tags: list[str]) -> Path:
    info = next(tree.glob("*.dist-info")).rename(tree / f"{distribution}-{version}.dist-info")
    name = f"Name: {distribution.replace('_', '-')}"
    text = (info / "METADATA").read_text()
    (info / "METADATA").write_text(re.sub(r"^Name: .*", name, text, count=1, flags=re.M))
    kept = re.sub(r"^(Tag: .*)?\n", "", (info / "WHEEL").read_text(), flags=re.M)
    (info / "WHEEL").write_text(kept + "".join(f"Tag: {tag}\n" for tag in tags))
    return info


def _deliver(path: Path, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return Path(shutil.move(path, folder / f".{path.name}")).replace(folder / path.name)


def finish(
    raw: Path,
    out: Path,
    cache: Cache,
    roots: Mapping[str, Path],
    accept: Callable[[Path], object] = lambda wheel: None,
    extras: Path | None = None,
) -> Path:
    """Nothing reaches `out` unless it passes the audit, and `accept` does not raise."""
    _, version, raw_tags = wheels.name_of(raw)
    label, python = Label.of(version), next(iter(raw_tags)).interpreter
    with cache.scratch() as scratch:
        tree = wheels.unpack(raw, scratch / "raw")
        records = list(tree.glob(f"*.dist-info/{RECORD_NAME}"))
        if not label or not records:
            raise UsageError(f"{raw.name} is finished already, or not ours. Try `nox -s audit`.")
        target, record = target_of(raw, None), json.loads(records[0].read_text())
        records[0].unlink()
        headers = (records[0].parent / "include").rename(scratch / "include")
        stem = f"{label.distribution}-{version}-{python}-{python}"

        say("Stripping and repairing")
        _strip(tree, scratch / f"{stem}-symbols", target, cache)
        stripped = wheels.pack(tree, scratch / raw.name, compress=False)
        tree = wheels.unpack(_repair(stripped, target, scratch), scratch / "final")
        tags = [f"{python}-{python}-{platform}" for platform in target.platform_tags]
        info = _relabel(tree, label.distribution, version, tags)
        project = label.distribution.replace("_", "-")
        facts = manifest.describe(project, version, python, target, elf.read_all(tree)[0], record)
        (info / FILE_NAME).write_text(facts.to_json())
        wheel = wheels.pack(tree, scratch / f"{stem}-{'.'.join(target.platform_tags)}.whl")
        sdk = tarball.make(tree / "onnxruntime", headers, facts, scratch)

        for package in (wheel, sdk):
            report = audit(package, target, roots)
            if report.problems:
                raise BuildError(f"{package.name} failed the audit, and was not kept:\n{report}")
            say(f"{package.name} passed the audit\n{report}".strip())
        accept(wheel)

        symbols = wheels.pack_tar(scratch / f"{stem}-symbols", scratch / f"{stem}-symbols.tar.gz")
        beside = extras or out
        _deliver(symbols, beside / "symbols")
        _deliver(sdk, beside)
        if label.gpu:
            (scratch / "empty").mkdir()
            _deliver(empty_wheel.build(wheel, scratch / "empty"), beside)
        return _deliver(wheel, out)


def wheelhouse(target: Target) -> Path:
    return ROOT / "wheelhouse" / target.name
