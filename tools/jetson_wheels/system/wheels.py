"""Opens wheels, and writes archives whose bytes depend on their content alone."""

import gzip
import io
import shutil
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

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


def _tar(folder: Path, top: str, stream: IO[bytes], mode: Callable[[Path], int]) -> None:
    def plain(info: tarfile.TarInfo) -> tarfile.TarInfo:
        info.mtime, info.uid, info.gid, info.uname, info.gname = EPOCH, 0, 0, "root", "root"
        info.mode = 0o755 if info.isdir() else mode(Path(info.name))
        return info

    # dpkg reads no PAX headers.
    with (
        gzip.GzipFile("", "wb", 6, stream, mtime=EPOCH) as compressed,
        tarfile.open(fileobj=compressed, mode="w", format=tarfile.GNU_FORMAT) as archive,
    ):
        archive.add(folder, top, filter=plain)


def pack_tar(folder: Path, tarball: Path) -> Path:
    """A .tar.gz whose one top folder is `folder`."""
    with tarball.open("wb") as stream:
        _tar(folder, folder.name, stream, _mode)
    return tarball


def pack_deb(folder: Path, deb: Path) -> Path:
    """As `dpkg-deb --build` does, on a machine that may lack it. It uses up `folder`/DEBIAN."""
    control, data = io.BytesIO(), io.BytesIO()
    _tar(folder / "DEBIAN", ".", control, lambda path: 0o644)
    shutil.rmtree(folder / "DEBIAN")
    _tar(folder, ".", data, lambda path: 0o644)
    members = {
        "debian-binary": b"2.0\n",
        "control.tar.gz": control.getvalue(),
        "data.tar.gz": data.getvalue(),
    }
    with deb.open("wb") as stream:
        stream.write(b"!<arch>\n")
        for name, content in members.items():
            header = f"{name:<16}{EPOCH:<12}{0:<6}{0:<6}{100644:<8}{len(content):<10}`\n"
            stream.writelines([header.encode(), content, b"\n" * (len(content) % 2)])
    return deb
