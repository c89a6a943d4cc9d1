"""Asks apt about packages, in a private state folder that needs no root."""

import functools
import platform
import re
import shutil
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from ..system import archives, processes
from ..system.errors import BuildError, UnreachableError
from ..system.project import read_text, setting

TEMPLATES = "usr/share/python-apt/templates"
# Ubuntu 26.04 spells it in lower case.
TEMPLATE = "[Dd]ebian.info"


class PrivateApt:
    """apt with its own lists. It uses the machine's sources unless given others."""

    def __init__(self, state: Path, sources: str | None = None, arch: str = "source") -> None:
        for folder in ("lists/partial", "archives/partial", "empty"):
            (state / folder).mkdir(parents=True, exist_ok=True)
        (state / "status").touch()
        self.state = state
        options: dict[str, object] = {
            "Dir::State": state,
            "Dir::State::status": state / "status",
            "Dir::Cache": state,
            "Acquire::Languages": "none",
            "Debug::NoLocking": "true",
        }
        if sources:
            (state / "sources.list").write_text(sources)
            options["Dir::Etc::SourceList"] = state / "sources.list"
            options["Dir::Etc::SourceParts"] = state / "empty"
        if arch != "source":
            options["APT::Architecture"] = options["APT::Architectures"] = arch
        self.options = [f"-o{key}={value}" for key, value in options.items()]
        # One dead source among the machine's must not hide the others' packages.
        processes.run(["apt-get", *self.options, "update"], cwd=state, check=bool(sources))

    def run(self, program: str, *arguments: str) -> str:
        return processes.run([program, *self.options, *arguments], cwd=self.state).stdout


@functools.cache
def own_mirror() -> str | None:
    """The Debian mirror that the setting names, or that this machine's apt uses."""
    if mirror := setting("DEBIAN_MIRROR"):
        return mirror
    if not shutil.which("apt-get"):
        return None
    release = platform.freedesktop_os_release()
    if release["ID"] != "debian":
        return None
    listing = processes.run(
        ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE)"],
        check=False,
    ).stdout
    suites = (release.get("VERSION_CODENAME"), "stable", "testing", "unstable", "sid")
    for uri, _, suite in (row.partition(" ") for row in listing.splitlines()):
        # Other vendors name their suites after Debian's, but not their folders.
        if suite in suites and re.match(r"https?://[^/]+/(?!linux/)(.*/)?debian/$", uri):
            return uri
    return None


def mirror() -> str:
    """A Debian mirror, also on Ubuntu."""
    return own_mirror() or _main_mirror("DEBIAN_MIRROR")


def service(name: str) -> str:
    """Debian's `archive` or `snapshot` service. Each is beside its main mirror, by that name."""
    key = f"DEBIAN_{name.upper()}"
    if given := setting(key):
        return given.rstrip("/")
    domain = str(urlsplit(_main_mirror(key)).hostname).split(".")[-2:]
    return f"https://{'.'.join([name, *domain])}"


def _main_mirror(instead: str) -> str:
    try:
        return _recorded()
    except BuildError as error:
        raise UnreachableError(
            f"Some kits come from Debian's packages, and apt could not say where those are: {error}"
            f"\nSet JETSON_WHEELS_{instead} to the address."
        ) from None


@functools.cache
def _recorded() -> str:
    with tempfile.TemporaryDirectory() as scratch:
        return _address_in(Path("/", TEMPLATES)) or recorded_mirror(Path(scratch))


def _address_in(folder: Path) -> str | None:
    text = "".join(map(read_text, folder.glob(TEMPLATE)))
    match = re.search(r"^BaseURI: (\S+)", text, re.M)
    return match[1] if match else None


def recorded_mirror(scratch: Path) -> str:
    """Debian's main mirror, as the python-apt-common package of Debian and Ubuntu records it."""
    PrivateApt(scratch).run("apt-get", "download", "python-apt-common")
    archives.unpack(next(scratch.glob("*.deb")), scratch, {f"{TEMPLATES}/{TEMPLATE}": "found/"})
    if found := _address_in(scratch / "found"):
        return found
    raise BuildError("python-apt-common names no mirror of Debian's.")
