"""Opens wheels, and writes archives whose bytes depend on their content alone."""

import gzip
import tarfile
import zipfile
from pathlib import Path
from typing import Any

from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version
from wheel.wheelfile import WheelFile

from . import archives
from .errors import UsageError

# The earliest time that a zip file can hold.
EPOCH = 315532800


def name_of(wheel: Path) -> tuple[str, Version, frozenset[Tag]]:
    if not wheel.is_file():
        raise UsageError(f"There is no file {wheel}. Give the path of a wheel.")
    try:
        name, version, _, tags = parse_wheel_filename(wheel.name)
    except InvalidWheelFilename as error:
        raise UsageError(f"{error}. Give a wheel, under the name that it was built with.") from None
    return name, version, tags


def unpack(archive: Path, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    archives.unpack(archive, folder, {".": "."})
    return folder


def _mode(path: Path) -> int:
    return 0o755 if ".so" in path.suffixes else 0o644


class _Wheel(WheelFile):
    def writestr(self, name: Any, data: Any, compress_type: int | None = None) -> None:  # type: ignore[override]
        """With no time and a fixed mode, for RECORD too."""
        info = zipfile.ZipInfo(name)
        info.external_attr = (0o100000 | _mode(Path(name))) << 16
        super().writestr(info, data, self.compression)


def pack(folder: Path, wheel: Path, *, compress: bool = True) -> Path:
    """Zip `folder` with a new RECORD."""
    with _Wheel(wheel, "w", zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED) as archive:
        archive.record_path = f"{next(folder.glob('*.dist-info')).name}/RECORD"
        names = {str(p.relative_to(folder)) for p in folder.rglob("*") if p.is_file()}
        # The metadata goes last, where the wheel specification recommends it.
        for name in sorted(names - {archive.record_path}, key=lambda n: (".dist-info" in n, n)):
            archive.writestr(name, (folder / name).read_bytes())
    return wheel


def pack_tar(folder: Path, tarball: Path) -> Path:
    """A .tar.gz whose one top folder is `folder`."""

    def plain(info: tarfile.TarInfo) -> tarfile.TarInfo:
        info.mtime, info.uid, info.gid, info.uname, info.gname = EPOCH, 0, 0, "", ""
        info.mode = 0o755 if info.isdir() else _mode(Path(info.name))
        return info

    with (
        tarball.open("wb") as stream,
        gzip.GzipFile("", "wb", 6, stream, mtime=EPOCH) as compressed,
        tarfile.open(fileobj=compressed, mode="w") as archive,
    ):
        archive.add(folder, folder.name, filter=plain)
    return tarball
