"""The one folder that holds everything downloaded or compiled."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from .project import say, setting


@dataclass(frozen=True)
class Cache:
    root: Path
    offline: bool = False

    @classmethod
    def locate(cls, *, offline: bool = False) -> "Cache":
        folder = setting("CACHE") or platformdirs.user_cache_dir("jetson-wheels")
        return cls(Path(folder).expanduser().resolve(), offline)

    @property
    def downloads(self) -> Path:
        return self.root / "downloads"

    @property
    def kits(self) -> Path:
        return self.root / "kits"

    @property
    def builds(self) -> Path:
        return self.root / "builds"

    @property
    def ccache(self) -> Path:
        folder = setting("CCACHE_DIR")
        return Path(folder).expanduser().resolve() if folder else self.root / "ccache"

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder on the cache's disk, because /tmp may be in memory."""
        self.root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.root, prefix=".wheel-") as name:
            yield Path(name)

    def lock(self, folder: Path) -> FileLock:
        """The kernel drops this lock when its holder dies, so a kill leaves none behind."""
        (self.root / "locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.root / "locks" / f"{folder.parent.name}-{folder.name}")

    @contextmanager
    def holding(self, folder: Path) -> Iterator[None]:
        """Be the only process that writes to `folder`."""
        lock = self.lock(folder)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            say(f"Waiting for another process that is using {folder}")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()
