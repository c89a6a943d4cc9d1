"""Provides a kit: downloads what its lock names, and unpacks it in one atomic step."""

import os
import shutil
from pathlib import Path

from ..system import archives, files
from ..system.cache import Cache
from ..system.project import read_text, say
from . import download, loader, locks


def folder_of(kit: str, cache: Cache) -> Path:
    return cache.kits / f"{kit}-{locks.read(kit).identity}"


def present(kit: str, cache: Cache) -> bool:
    return folder_of(kit, cache).is_dir()


def _inventory(folder: Path) -> Path:
    """The list of a kit's files. It is in the cache that really holds the kit."""
    return folder.resolve().parents[1] / "inventories" / folder.name


def _names(folder: Path) -> set[str]:
    return {
        f"{inner.removeprefix(str(folder))}/{name}"
        for inner, _, names in os.walk(folder)
        for name in names
        if "__pycache__" not in inner
    }


def _whole(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    if not _inventory(folder).exists():
        # A cache from before there were inventories.
        files.write(_inventory(folder), "\0".join(_names(folder)))
    return set(filter(None, read_text(_inventory(folder)).split("\0"))) <= _names(folder)


def provide(kit: str, cache: Cache) -> Path:
    lock = locks.read(kit)
    folder = folder_of(kit, cache)
    if _whole(folder):
        return folder
    # One lock for all kits, because they share downloads.
    with cache.holding(cache.kits):
        if _whole(folder):
            return folder
        for leftover in (*cache.kits.glob(".*"), *cache.downloads.glob(".*")):
            shutil.rmtree(leftover, ignore_errors=True)
        say(f"Providing {kit}" + (" again, because it lacks files" if folder.is_dir() else ""))
        fetched = [download.fetch(item, cache) for item in lock.downloads]
        with files.new_folder(folder) as staged:
            for item, archive in zip(lock.downloads, fetched, strict=True):
                if item.take:
                    archives.unpack(archive, staged, item.take)
                else:
                    shutil.copyfile(archive, staged / item.file_name)
            if lock.own_loader:
                loader.wrap_programs(staged.resolve())
            files.write(_inventory(folder), "\0".join(_names(staged)))
        # The kit holds all that is needed, and the archives would double the disk used.
        for archive in fetched:
            archive.unlink(missing_ok=True)
    return folder
