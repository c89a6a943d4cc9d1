"""Changing a site folder so that a failure or an interrupt leaves it as it was."""

from __future__ import annotations

import os
import shutil
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Iterator

from .. import environment
from ..environment import Copy, Distribution

_PREFIX = ".ort-jetson-backup-"


class Backup:
    def __init__(self, site: Path, folder: Path) -> None:
        self._site, self._folder = site, folder
        self._before = set(os.listdir(site))
        self._saved: dict[Path, Path] = {}

    def keep(self, dist: Distribution) -> None:
        """Copy a distribution that the installer is about to replace."""
        for path in _files(dist):
            partial = self._folder / "partial"
            shutil.copy2(path, partial, follow_symlinks=False)
            partial.rename(self._slot(path))

    def remove(self, copy: Copy) -> None:
        """Take a copy of ONNX Runtime away, with whatever else has gathered in its folder."""
        files = [path for dist in copy.distributions for path in _files(dist)]
        # Once the folders have gone, what is left of the files is the scripts.
        for path in (copy.package, *(dist.info for dist in copy.distributions), *files):
            if os.path.lexists(path):
                shutil.move(str(path), self._slot(path))

    def restore(self) -> None:
        added = set(os.listdir(self._site)) - self._before
        for dist in environment.distributions(self._site):
            if dist.info.name in added or dist.info in self._saved:
                for path in _files(dist):
                    path.unlink()
                    _prune(path.parent, self._site)
        for name in added:
            _delete(self._site / name)
        for path, slot in reversed(self._saved.items()):
            if os.path.lexists(slot):
                _delete(path)
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(str(slot), path)

    def _slot(self, path: Path) -> Path:
        return self._saved.setdefault(path, self._folder / str(len(self._saved)))


@contextmanager
def transaction(site: Path) -> Iterator[Backup]:
    site.mkdir(parents=True, exist_ok=True)
    # Beside the files, so that taking them away is a rename.
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=site))
    backup = Backup(site, folder)
    try:
        yield backup
    except BaseException:
        backup.restore()
        shutil.rmtree(folder)
        raise
    for folder in site.glob(f"{_PREFIX}*"):  # a killed run's too
        shutil.rmtree(folder)


def _files(dist: Distribution) -> list[Path]:
    paths = (Path(os.path.normpath(dist.site / name)) for name in dist.files)
    return [path for path in dict.fromkeys(paths) if os.path.isfile(path) or os.path.islink(path)]


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _prune(folder: Path, site: Path) -> None:
    with suppress(OSError):
        while site in folder.parents:
            folder.rmdir()
            folder = folder.parent
