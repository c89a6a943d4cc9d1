"""Reading a machine's file system, which may be mounted or copied under another folder."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

_MAX_LINKS = 40  # the kernel's own limit
_MAX_BYTES = 64 << 20  # dpkg's status file, the largest that we read, is a few MB


@dataclass(frozen=True)
class RootFS:
    """Paths given to and returned by these methods are the machine's own, such as "/etc/x"."""

    folder: Path = Path("/")

    @property
    def live(self) -> bool:
        return self.folder == Path("/")

    def resolve(self, path: str) -> str:
        """Follow links as the machine would: an absolute one never leaves the root."""
        pending, done, links = path.split("/")[::-1], "", 0
        while pending and links <= _MAX_LINKS:
            part = pending.pop()
            if part == "..":
                done = done.rpartition("/")[0]
            elif part not in ("", "."):
                try:
                    target = os.readlink(self.folder / f"{done}/{part}"[1:])
                except (OSError, ValueError):
                    done += f"/{part}"
                else:
                    links += 1
                    done = "" if target.startswith("/") else done
                    pending += target.split("/")[::-1]
        return done if done and links <= _MAX_LINKS else "/"

    def locate(self, path: str) -> Path:
        """Where this process can open the machine's `path`."""
        return self.folder / self.resolve(path)[1:]

    def exists(self, path: str) -> bool:
        return os.path.exists(self.locate(path))

    def size(self, path: str) -> int | None:
        """The size of a regular file; None for anything else."""
        file = self.locate(path)
        return os.path.getsize(file) if os.path.isfile(file) else None

    def read(self, path: str) -> bytes:
        """A regular file's bytes; nothing if it is absent, unreadable, or a pipe or device."""
        if self.size(path) is None:
            return b""
        try:
            with self.locate(path).open("rb") as file:
                return file.read(_MAX_BYTES)
        except OSError:
            return b""

    def text(self, path: str) -> str:
        return self.read(path).decode("utf-8-sig", "replace")

    def names(self, folder: str) -> list[str]:
        try:
            return sorted(os.listdir(self.locate(folder)))
        except (OSError, ValueError):
            return []
