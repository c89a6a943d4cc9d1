"""The files that a build makes. The others are named after its wheel, and lie beside it."""

import re
from dataclasses import dataclass
from pathlib import Path

from ..system.project import ROOT
from .targets import Target

WHEELHOUSE = ROOT / "wheelhouse"
# The wheels with binaries, and not one that a build is still delivering under a hidden name.
WHEELS = "[!.]*-cp3*.whl"
TARBALL = re.compile(r"(?P<name>onnxruntime[a-z-]*)-(?P<version>\d[^-]*)-linux-\w+\.tar\.gz")
# The one with the libraries.
DEB = re.compile(r"libonnxruntime\d+_(?P<version>\d[^_]*)_\w+\.deb")
DEBIAN_ARCH = {"aarch64": "arm64", "x86_64": "amd64"}


def wheel_name(distribution: str, version: str, python_tag: str, target: Target) -> str:
    return (
        f"{distribution}-{version}-{python_tag}-{python_tag}-{'.'.join(target.platform_tags)}.whl"
    )


@dataclass(frozen=True)
class Outputs:
    wheel: Path
    # The empty `onnxruntime`. Only a GPU wheel has one.
    empty: Path
    # The C and C++ package.
    tarball: Path
    deb: Path
    dev_deb: Path
    symbols: Path

    @classmethod
    def of(cls, wheel: Path) -> "Outputs":
        name, version, *_ = wheel.name.split("-")
        machine = "x86_64" if wheel.stem.endswith("x86_64") else "aarch64"
        ending = f"{version}_{DEBIAN_ARCH[machine]}.deb"
        return cls(
            wheel,
            wheel.with_name(f"onnxruntime-{version}-py3-none-any.whl"),
            wheel.with_name(f"{name.replace('_', '-')}-{version}-linux-{machine}.tar.gz"),
            wheel.with_name(f"libonnxruntime{version.partition('.')[0]}_{ending}"),
            wheel.with_name(f"libonnxruntime-dev_{ending}"),
            wheel.parent / "symbols" / f"{wheel.name.rpartition('-')[0]}-symbols.tar.gz",
        )

    @property
    def audited(self) -> list[Path]:
        """Those that hold libraries."""
        return [self.wheel, self.tarball, self.deb]

    def present(self) -> list[Path]:
        return [path for path in vars(self).values() if path.is_file()]
