"""Provides a kit: downloads what its lock names, and unpacks it in one atomic step."""

import shutil
from pathlib import Path

from ..system import archives, files
from ..system.cache import Cache
from ..system.project import say
from . import download, loader, locks


def folder_of(kit: str, cache: Cache) -> Path:
    return cache.kits / f"{kit}-{locks.read(kit).identity}"


def present(kit: str, cache: Cache) -> bool:
    return folder_of(kit, cache).is_dir()


def provide(kit: str, cache: Cache) -> Path:
    lock = locks.read(kit)
    folder = folder_of(kit, cache)
    if folder.is_dir():
        return folder
    # One lock for all kits, because they share downloads.
    with cache.holding(cache.kits):
        if folder.is_dir():
            return folder
        for leftover in (*cache.kits.glob(".*"), *cache.downloads.glob(".*")):
            shutil.rmtree(leftover, ignore_errors=True)
        say(f"Providing {kit}")
        fetched = [download.fetch(item, cache) for item in lock.downloads]
        with files.new_folder(folder) as staged:
            for item, archive in zip(lock.downloads, fetched, strict=True):
                if item.take:
                    archives.unpack(archive, staged, item.take)
                else:
                    shutil.copyfile(archive, staged / item.file_name)
            if lock.own_loader:
                loader.wrap_programs(staged.resolve())
        # The kit holds all that is needed, and the archives would double the disk used.
        for archive in fetched:
            archive.unlink(missing_ok=True)
    return folder
