"""Unpacks debs, conda packages, wheels and tarballs, with nothing landing outside the folder."""

import lzma
import posixpath
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO, Any

import zstandard
from debian.arfile import ArError, ArFile

from .errors import BuildError

MAX_UNPACKED_BYTES = 16 << 30


@dataclass(frozen=True)
class Member:
    name: str
    content: IO[bytes] | None = None
    size: int = 0
    executable: bool = False
    # For a link: what it points at, as a path from the archive's root.
    points_at: str | None = None


def _tar_members(stream: Any, name: str) -> Iterator[Member]:
    if name.endswith(".zst"):
        stream = zstandard.ZstdDecompressor().stream_reader(stream)
    with tarfile.open(fileobj=stream, mode="r|*", bufsize=1 << 16) as tar:
        for info in tar:
            if info.isfile():
                yield Member(info.name, tar.extractfile(info), info.size, bool(info.mode & 0o100))
            elif info.issym() or info.islnk():
                base = posixpath.dirname(info.name) if info.issym() else ""
                yield Member(info.name, points_at=posixpath.join(base, info.linkname).lstrip("/"))


def _members(archive: Path) -> Iterator[Member]:
    with archive.open("rb") as stream:
        if archive.suffix == ".deb":
            data = next(m for m in ArFile(fileobj=stream) if m.name.startswith("data.tar"))
            yield from _tar_members(data, data.name)
        elif archive.suffix == ".conda":
            outer = zipfile.ZipFile(stream)
            inner = next(name for name in outer.namelist() if name.startswith("pkg-"))
            yield from _tar_members(outer.open(inner), inner)
        elif archive.suffix in (".whl", ".zip"):
            outer = zipfile.ZipFile(stream)
            for info in outer.infolist():
                if not info.is_dir():
                    executable = bool(info.external_attr >> 16 & 0o100)
                    yield Member(info.filename, outer.open(info), info.file_size, executable)
        else:
            yield from _tar_members(stream, archive.name)


def place(name: str, take: Mapping[str, str]) -> str | None:
    """Where a member goes, by the first pattern that matches its leading path parts.

    The destination replaces those parts. One that ends in `/` keeps the last of them, and an
    empty one leaves the member out.
    """
    parts = name.split("/")
    for pattern, destination in take.items():
        wanted = [] if pattern == "." else pattern.split("/")
        if len(parts) >= len(wanted) and all(map(fnmatchcase, parts, wanted)):
            if not destination:
                return None
            rest = parts[len(wanted) - 1 if destination.endswith("/") else len(wanted) :]
            return posixpath.normpath(posixpath.join(destination, *rest))
    return None


def _leaves(name: str) -> bool:
    return name.startswith("/") or name.split("/")[0] == ".."


def unpack(archive: Path, folder: Path, take: Mapping[str, str]) -> None:
    """Unpack the members that `take` names. Absolute links become relative ones."""
    root = folder.resolve()
    total = 0
    try:
        for member in _members(archive):
            name = posixpath.normpath(member.name)
            points_at = posixpath.normpath(member.points_at or ".")
            placed = place(name, take)
            path = root / (placed or ".")
            if _leaves(name) or not (root / (placed or "x")).parent.resolve().is_relative_to(root):
                raise BuildError(f"{archive.name} has a member outside its folder: {member.name}")
            if placed is None:
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            path = path.parent.resolve() / path.name
            if path.is_symlink() or path.is_file():
                path.unlink()
            if member.content is not None:
                total += member.size
                if total > MAX_UNPACKED_BYTES:
                    raise BuildError(f"{archive.name} unpacks to more than the limit of 16 GiB.")
                with path.open("wb") as out:
                    shutil.copyfileobj(member.content, out, 1 << 20)
                path.chmod(0o755 if member.executable else 0o644)
            elif not _leaves(points_at) and (to := place(points_at, take)) and not path.exists():
                path.symlink_to(posixpath.relpath(root / to, path.parent))
    except (
        tarfile.TarError,
        zipfile.BadZipFile,
        lzma.LZMAError,
        zstandard.ZstdError,
        ArError,
        StopIteration,
        RuntimeError,
        zlib.error,
        # One name as both a file and a folder.
        FileExistsError,
        IsADirectoryError,
        NotADirectoryError,
    ) as error:
        raise BuildError(f"{archive} is not a readable archive: {error}") from None
