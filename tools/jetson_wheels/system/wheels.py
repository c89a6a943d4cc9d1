"""Opens wheels, and writes archives whose bytes depend on their content alone."""

import base64
import csv
import gzip
import hashlib
import io
import tarfile
import zipfile
from pathlib import Path

from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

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


def _members(folder: Path) -> list[Path]:
    # The metadata goes last, where the wheel specification recommends it.
    paths = [path for path in folder.rglob("*") if path.is_file()]
    return sorted(paths, key=lambda path: (".dist-info" in str(path), str(path)))


def _mode(path: Path) -> int:
    return 0o755 if path.is_dir() or ".so" in path.suffixes else 0o644


def pack(folder: Path, wheel: Path, *, compress: bool = True) -> Path:
    """Zip `folder` with a new RECORD."""
    record = next(folder.glob("*.dist-info")) / "RECORD"
    rows = io.StringIO()
    writer = csv.writer(rows, lineterminator="\n")
    with zipfile.ZipFile(wheel, "w") as archive:

        def add(path: Path, data: bytes) -> str:
            info = zipfile.ZipInfo(str(path.relative_to(folder)))
            info.external_attr = (0o100000 | _mode(path)) << 16
            archive.writestr(info, data, zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED)
            return info.filename

        for path in _members(folder):
            if path != record:
                data = path.read_bytes()
                digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
                writer.writerow([add(path, data), f"sha256={digest.decode()}", len(data)])
        writer.writerow([record.relative_to(folder), "", ""])
        add(record, rows.getvalue().encode())
    return wheel


def pack_tar(folder: Path, tarball: Path) -> Path:
    """A .tar.gz whose one top folder is `folder`."""

    def plain(info: tarfile.TarInfo) -> tarfile.TarInfo:
        info.mtime, info.uid, info.gid, info.uname, info.gname = EPOCH, 0, 0, "", ""
        info.mode = _mode(folder.parent / info.name)
        return info

    with (
        tarball.open("wb") as stream,
        gzip.GzipFile("", "wb", 6, stream, mtime=EPOCH) as compressed,
        tarfile.open(fileobj=compressed, mode="w") as archive,
    ):
        archive.add(folder, folder.name, filter=plain)
    return tarball
