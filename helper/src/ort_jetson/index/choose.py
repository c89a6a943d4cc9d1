"""Which of an index's wheels a machine should have, and what to say when there is none."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Callable, Iterable, Sequence

from .. import versions
from ..board.machine import Machine
from ..errors import NoWheelError
from ..manifest import Manifest, Misfit, NoManifestError, misfits
from .listing import Wheel

# These follow from the target, so an older build of it cannot do better.
_FINAL = {"machine", "python", "jetpack"}


@dataclass(frozen=True)
class Verdict:
    wheel: Wheel
    manifest: Manifest
    misfits: Sequence[Misfit]

    @property
    def packages(self) -> list[str]:
        """The apt packages that would make it fit; none if anything else is in the way."""
        packages = {misfit.package for misfit in self.misfits}
        return [] if None in packages else sorted(map(str, packages))


@dataclass(frozen=True)
class Choice:
    wheel: Wheel
    manifest: Manifest
    better: Verdict | None  # a wheel with more in it, which lacks only libraries


def refuse_jetpack_4(machine: Machine) -> None:
    # Nano, TX1 and TX2 cannot be flashed with anything later.
    stuck = machine.sm in (53, 62)
    if stuck or () < versions.numbers(machine.l4t or "") < (34,):
        newer = "This module cannot run a later JetPack, so newer releases need a Xavier or Orin."
        raise NoWheelError(
            f"this is {machine.release or 'JetPack 4'}, and JetPack 4's CUDA 10.2 needs "
            "ONNX Runtime 1.11 or older, which this project does not build\n"
            "Install the 1.11 wheel from the Jetson Zoo (elinux.org/Jetson_Zoo), or run the model "
            "with TensorRT itself.\n"
            + (newer if stuck else "A Xavier can be flashed with JetPack 5.1, which has wheels.")
        )


def target_of(wheel: Wheel) -> str:
    return wheel.manifest.target if wheel.manifest else "".join(versions.label(wheel.version)[:1])


def select(wheels: Sequence[Wheel], target: str | None, version: str | None) -> list[Wheel]:
    """The wheels that --target and --version leave, newest first."""
    if not wheels:
        raise NoWheelError(f"the index has no Jetson wheel\n{_build_advice(target)}")
    if target:
        targets = sorted({target_of(wheel) for wheel in wheels})
        name = target.lower()
        if re.fullmatch(r"jp[0-9]", name):
            name = max((other for other in targets if other.startswith(name)), default=name)
        wheels = [wheel for wheel in wheels if target_of(wheel) == name]
        if not wheels:
            raise NoWheelError(
                f"the index has no wheel for the target {target}; it has {', '.join(targets)}\n"
                + _build_advice(name)
            )
    wheels = sorted(wheels, key=lambda wheel: versions.order(wheel.version), reverse=True)
    # As in PEP 592, only asking for that very version gets a yanked wheel.
    wanted = (version or "").lower()
    left = [wheel for wheel in wheels if wheel.version == wanted] or [
        wheel
        for wheel in wheels
        if wheel.yanked is None and wanted in ("", wheel.version.partition("+")[0])
    ]
    if not left:
        listed = {w.version + ("" if w.yanked is None else " (yanked)"): 0 for w in wheels}
        what = f"no version {version}" if version else "only yanked wheels"
        raise NoWheelError(
            f"the index has {what}: {', '.join(list(listed)[:20])}\n"
            "Name one of these in full with --version."
        )
    return left


def choose(
    wheels: Sequence[Wheel],
    manifest_of: Callable[[Wheel], Manifest],
    machine: Machine,
    target: str | None = None,
    version: str | None = None,
) -> Choice:
    verdicts = _judge(select(wheels, target, version), manifest_of, machine)
    verdicts.sort(key=lambda verdict: _rank(verdict.manifest, machine), reverse=True)
    if not (target or machine.sm or machine.l4t):
        targets = ", ".join(sorted({verdict.manifest.target for verdict in verdicts}))
        raise NoWheelError(
            "no Jetson or NVIDIA GPU is in sight, so there is nothing to choose a wheel by\n"
            f"In `docker build`, name the device's JetPack with --target (one of {targets})."
        )
    nearly = None
    for verdict in verdicts:
        if not verdict.misfits:
            return Choice(verdict.wheel, verdict.manifest, nearly)
        if verdict.packages and not nearly:
            nearly = verdict
    if nearly:
        raise NoWheelError(
            f"{nearly.wheel.filename} is the wheel for this machine, but libraries are missing:\n"
            + "".join(f"  {misfit}\n" for misfit in nearly.misfits)
            + "Install them, then run this again:\n"
            f"  {machine.apt_install(nearly.packages)}"
        )
    lines = [f"no wheel fits this machine ({_describe(machine)}). The index has:"]
    for verdict in verdicts:
        # Libraries are beside the point for a wheel that is for another machine.
        reasons = [m for m in verdict.misfits if m.kind not in ("library", "cuda")]
        lines += [f"  {verdict.wheel.filename}"]
        lines += [f"    {misfit}" for misfit in reasons or verdict.misfits]
    known = (v.manifest.target for v in verdicts if target or v.manifest.lists(machine.l4t))
    name = next(known, None) or _target_named_after(machine)
    raise NoWheelError("\n".join([*lines, _build_advice(name, machine.python)]))


def _rank(manifest: Manifest, machine: Machine) -> tuple[object, ...]:
    """Higher is better. Labels of different targets sort as text, so they come last."""
    return (
        manifest.lists(machine.l4t),
        machine.sm in manifest.sms,
        versions.numbers(manifest.cuda or ""),
        versions.order(manifest.version),
    )


def _judge(
    wheels: Iterable[Wheel], manifest_of: Callable[[Wheel], Manifest], machine: Machine
) -> list[Verdict]:
    """For each line of builds, its newest wheel, and the newest that fits if that is another."""
    verdicts, started, settled = [], set(), set()
    for wheel in wheels:
        line = (*versions.label(wheel.version)[:-1], *wheel.filename.split("-")[-3:])
        if line in settled:
            continue
        # Reading a manifest can cost a download, so the file's name gets the first word.
        manifest = _from_name(wheel)
        found = misfits(manifest, machine)
        if wheel.manifest or not found:
            try:
                manifest = manifest_of(wheel)
                found = list(dict.fromkeys([*found, *misfits(manifest, machine)]))
            except NoManifestError as error:
                found = [Misfit("manifest", str(error))]
        if not found or line not in started:
            verdicts.append(Verdict(wheel, manifest, found))
        started.add(line)
        if not found or _FINAL & {misfit.kind for misfit in found}:
            settled.add(line)
    return verdicts


def _from_name(wheel: Wheel) -> Manifest:
    machine = "x86_64" if wheel.filename.endswith("x86_64.whl") else "aarch64"
    python = wheel.python if re.fullmatch(r"cp[0-9]{2,4}", wheel.python) else "cp00"
    # Installers go by the tag, which is the JetPack's glibc and may be above the binaries' need.
    tagged = re.fullmatch(r"manylinux_2_([0-9]{1,3})_\w+\.whl", wheel.filename.split("-")[-1])
    glibc = f"2.{tagged[1]}" if tagged else None
    return Manifest(wheel.project, wheel.version, target_of(wheel), machine, python, glibc=glibc)


def _describe(machine: Machine) -> str:
    facts = (
        machine.release,
        machine.machine,
        machine.sm and f"SM {machine.sm}",
        machine.python and f"Python {machine.python}",
    )
    return ", ".join(str(fact) for fact in facts if fact)


def _target_named_after(machine: Machine) -> str | None:
    return f"jp{machine.jetpack[0]}" if machine.jetpack else None


def _build_advice(target: str | None, python: str | None = None) -> str:
    option = " -- --python {}.{}".format(*versions.numbers(python)) if python else ""
    return (
        "To build one, run this in a checkout of onnxruntime-jetson (`nox -l` lists the targets):\n"
        f"  nox -s build-{target or 'TARGET'}{option}"
    )
