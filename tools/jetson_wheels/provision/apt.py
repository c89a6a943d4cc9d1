"""Asks apt about packages, in a private state folder that needs no root."""

import functools
import platform
import re
import shutil
import tempfile
from pathlib import Path

from ..system import archives, processes
from ..system.errors import UnreachableError
from ..system.project import setting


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
        self.run("apt-get", "update")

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
        ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE)"]
    ).stdout
    suites = (release.get("VERSION_CODENAME"), "stable", "testing", "unstable", "sid")
    for uri, _, suite in (row.partition(" ") for row in listing.splitlines()):
        # Other vendors name their suites after Debian's, but not their folders.
        if suite in suites and re.match(r"https?://[^/]+/(?!linux/)(.*/)?debian/$", uri):
            return uri
    return None


@functools.cache
def mirror() -> str:
    """A Debian mirror, also on Ubuntu, whose python-apt-common package records Debian's."""
    if found := own_mirror():
        return found
    if not shutil.which("apt-get"):
        raise UnreachableError(
            "The compiler comes from Debian's packages, and this machine has no apt to name a "
            "mirror. Set JETSON_WHEELS_DEBIAN_MIRROR to the address of one."
        )
    with tempfile.TemporaryDirectory() as scratch:
        return recorded_mirror(Path(scratch))


def recorded_mirror(scratch: Path) -> str:
    PrivateApt(scratch).run("apt-get", "download", "python-apt-common")
    take = {"usr/share/python-apt/templates/Debian.info": "Debian.info"}
    archives.unpack(next(scratch.glob("*.deb")), scratch, take)
    return str(re.findall(r"^BaseURI: (\S+)", (scratch / "Debian.info").read_text(), re.M)[0])
