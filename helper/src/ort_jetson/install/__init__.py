"""`install`: choose, download and check, and only then change the environment."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path

from .. import environment, invocation, locks
from ..board.machine import Machine
from ..environment import Distribution
from ..errors import Error
from ..index.catalog import Catalog
from ..index.choose import Choice, choose, select
from ..index.listing import GPU_PROJECT, Wheel
from ..invocation import say
from ..manifest import Manifest, ManifestError, misfits
from ..receipt import Receipt
from . import backup, destination, installer, requirements
from .destination import Destination


@dataclass(frozen=True)
class Request:
    target: str | None = None
    version: str | None = None
    upgrade: bool = False
    dry_run: bool = False
    break_system_packages: bool = False


def announce(catalog: Catalog, machine: Machine, request: Request) -> Choice:
    """Choose a wheel, and say which."""
    choice = choose(catalog.gpu_wheels, catalog.manifest, machine, request.target, request.version)
    say(f"Chose {choice.wheel.filename}, for {choice.manifest.title or choice.manifest.target}.")
    if choice.wheel.yanked is not None:
        say(f"Warning: it was yanked: {choice.wheel.yanked or 'no reason was given'}")
    if choice.better:
        say(
            f"Note: {choice.better.wheel.version} would be better, but "
            f"{'; '.join(map(str, choice.better.misfits))}. To get it, run "
            f"`{machine.apt_install(choice.better.packages)}`, then this with --upgrade."
        )
    return choice


def install(catalog: Catalog, machine: Machine, request: Request) -> None:
    choice = announce(catalog, machine, request)
    with locks.locked(Path(sys.prefix), lambda: say("Waiting for another install ...")) as lock:
        for name in () if request.dry_run else backup.recover(environment.search_path()):
            say(f"Put {name} back, which an install that was killed had left unfinished.")
        _install(catalog, machine, request, choice, lock)


def _install(
    catalog: Catalog, machine: Machine, request: Request, choice: Choice, lock: int
) -> None:
    if current := _good_enough(catalog, machine, request, choice):
        say(f"{current} is installed, whole, and fits this machine. Nothing to do.")
        if current.version != choice.wheel.version:
            say(f"Pass --upgrade to replace it with {choice.wheel.version}.")
        return
    where = destination.find(request.break_system_packages)
    for copy in where.hidden:
        say(f"Note: {copy} stays, hidden behind the GPU build. To remove it:")
        say(f"  {destination.removal_command(copy)}")
    empty = catalog.empty_wheel(choice.wheel) or catalog.make_empty_wheel(choice.wheel)
    wheels = [choice.wheel, empty]
    if request.dry_run:
        for copy in where.replaced:
            say(f"Would remove {copy}.")
        say(f"Would install {_names(wheels)} into {where.site}.")
        return
    receipt = Receipt(catalog.name, choice.wheel.version, request.target, request.version)
    try:
        jetpack_5 = requirements.is_jetpack_5(machine, choice.manifest)
        _replace(catalog, wheels, where, receipt, jetpack_5, lock)
    except Error as error:
        raise Error(f"{error}\nThe environment was not changed.") from None
    say(f"Installed {_names(wheels)} into {where.site}.")


def _good_enough(
    catalog: Catalog, machine: Machine, request: Request, choice: Choice
) -> Distribution | None:
    """The installed wheel, if there is no reason to touch it."""
    copy = next(iter(environment.copies()), None)
    if copy is None or [dist.name for dist in copy.owners] != [GPU_PROJECT]:
        return None
    dist = copy.owners[0]
    try:
        manifest = dist.manifest()
    except ManifestError:
        return None
    if manifest is None or misfits(manifest, machine):
        return None
    if dist.version != choice.wheel.version and not _may_stay(
        manifest, catalog, machine, request, choice
    ):
        return None
    # Whether one with a marker applies, only the installer knows.
    plain = [line for line in dist.requirements if ";" not in line]
    if requirements.needs(plain, environment.visible()).requirements:
        return None
    guarded = copy.guard is not None and copy.guard.version == dist.version
    return dist if guarded and not (copy.strays() or dist.damaged()) else None


def _may_stay(
    installed: Manifest, catalog: Catalog, machine: Machine, request: Request, choice: Choice
) -> bool:
    """Like pip, keep an older wheel that meets the request, unless it was yanked."""
    if request.upgrade or (request.target and installed.target != choice.manifest.target):
        return False
    if choice.manifest.lists(machine.l4t) and not installed.lists(machine.l4t):
        return False
    listed = [wheel for wheel in catalog.gpu_wheels if wheel.version == installed.version]
    if request.version:
        return any(w in listed for w in select(catalog.gpu_wheels, None, request.version))
    return all(wheel.yanked is None for wheel in listed)


def _replace(
    catalog: Catalog,
    wheels: list[Wheel],
    where: Destination,
    receipt: Receipt,
    jetpack_5: bool,
    lock: int,
) -> None:
    say(f"Fetching from {catalog.name} ...")
    paths = [catalog.fetch(wheel) for wheel in wheels]
    needs = requirements.needs(requirements.of_wheel(paths[0]), environment.visible(), jetpack_5)
    bundled = catalog.dependencies(wheels[0])

    def fetch_pip() -> Path | None:
        return next((catalog.fetch(wheel) for wheel in bundled if wheel.project == "pip"), None)

    tool = installer.find(where.site, catalog.downloads, lock, fetch_pip)
    if needs.requirements:
        for wheel in bundled:
            catalog.fetch(wheel)
    with backup.transaction(where.site) as saved:
        if needs.requirements:
            say(f"Installing {', '.join(needs.requirements)} with {tool.name} ...")
            for dist in needs.outdated:
                if dist.site.samefile(where.site) or dist.site == environment.user_site():
                    saved.keep(dist)
            saved.expect(needs.projects)
            tool.add(needs, offline=bool(bundled))
        for copy in where.replaced:
            say(f"Removing {copy} ...")
            saved.remove(copy)
        saved.expect([wheel.project for wheel in wheels])
        tool.put({f"{w.project}=={w.version}": catalog.digest(w) for w in wheels})
        arrived = [str(dist) for copy in environment.copies()[:1] for dist in copy.owners]
        if arrived != [_names(wheels[:1])]:
            raise Error(
                f"{tool.name} put the wheel where {invocation.python()} does not look\n"
                f"Unset `target`, `prefix` and `root` in {tool.name}'s settings."
            )
        receipt.write(where.site)


def _names(wheels: list[Wheel]) -> str:
    return " and ".join(f"{wheel.project} {wheel.version}" for wheel in wheels)
