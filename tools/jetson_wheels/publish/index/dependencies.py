"""Downloads what a board with no network needs beside the wheel."""

import re
import sys
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ...system import processes, wheels
from ...system.errors import BuildError, UnreachableError
from . import wheelhouse
from .wheelhouse import Build

# JetPack's OpenCV needs NumPy 1, which exists up to this Python. A board that has 2 keeps it.
LAST_FOR_NUMPY_1 = 12


def download(build: Build, folder: Path) -> list[Path]:
    machine, minor = build.manifest.machine, int(build.manifest.python.removeprefix("cp3"))
    device = {
        "python_version": f"3.{minor}",
        "python_full_version": f"3.{minor}.0",
        "platform_machine": machine,
        "platform_system": "Linux",
        "sys_platform": "linux",
        "os_name": "posix",
        "extra": "",
    }
    abi = build.wheel.name.split("-")[-2]
    tagged = re.search(r"manylinux_2_(\d+)_", build.wheel.name)
    platforms = [f"manylinux_2_{n}" for n in range(int(tagged[1]) if tagged else 17, 4, -1)]
    command = [sys.executable, "-m", "pip", "download", "--only-binary=:all:"]
    command += [f"--python-version=3.{minor}", "--implementation=cp", f"--abi={abi}"]
    command += [f"--platform={name}_{machine}" for name in (*platforms, "manylinux2014")]

    wanted = [Requirement("pip"), *_requirements(build.wheel, device)]
    if minor <= LAST_FOR_NUMPY_1 and any(r.name.lower() == "numpy" for r in wanted):
        wanted.append(Requirement("numpy<2"))
    # pip judges markers by the Python that it runs on, so it may leave out what the device needs.
    while True:
        destination = folder / str(len(wanted))
        try:
            processes.run([*command, "--dest", destination, *map(str, wanted)])
        except BuildError as error:
            raise UnreachableError(
                f"pip could not download the dependencies of {build.wheel.name}. Check pip's "
                f"index and the network, or leave out --with-deps. {error}"
            ) from None
        paths = sorted(destination.glob("*.whl"))
        have = {wheels.name_of(path)[0] for path in paths}
        needed = (requirement for path in paths for requirement in _requirements(path, device))
        lacking = [r for r in needed if canonicalize_name(r.name) not in have]
        if not lacking:
            return paths
        wanted += lacking


def _requirements(wheel: Path, device: dict[str, str]) -> list[Requirement]:
    """Those that apply on the device, without their markers."""
    found = []
    for line in wheelhouse.fields(wheelhouse.metadata(wheel)).get_all("Requires-Dist", []):
        try:
            requirement = Requirement(line)
        except InvalidRequirement as error:
            raise BuildError(f"{wheel.name} has a requirement that is not valid: {error}") from None
        if requirement.marker is None or requirement.marker.evaluate(device):
            requirement.marker = None
            found.append(requirement)
    return found
