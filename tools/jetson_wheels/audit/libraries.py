"""The target's own libraries, as far as this machine has them. Nothing is downloaded."""

import functools
from collections.abc import Mapping
from pathlib import Path

from .. import plan
from ..provision import host, kits, locks, nvidia
from ..spec import targets
from ..spec.targets import Target
from ..system.cache import Cache
from . import elf

# What every JetPack's Ubuntu has, beside the NVIDIA libraries that targets.toml lists.
SYSTEM = {
    *("ld-linux-aarch64.so.1", "ld-linux-x86-64.so.2", "libc.so.6", "libdl.so.2", "libm.so.6"),
    *("libpthread.so.0", "librt.so.1", "libutil.so.1", "libz.so.1"),
    *("libstdc++.so.6", "libgcc_s.so.1", "libatomic.so.1"),
}


class AtHand:
    def __init__(self, target: Target, python: str | None, roots: Mapping[str, Path]) -> None:
        self.target, self.python, self.roots = target, python, roots
        self.host = host.inspect()
        self.library = functools.cache(self._library)

    def _kit(self, role: str) -> Path | None:
        if role in ("cuda", "cudnn", "tensorrt") and role not in self.target.kits:
            return None
        kit, cache = (
            targets.kit_for(role, self.target, self.host.arch, self.python or ""),
            Cache.locate(),
        )
        return (
            kits.folder_of(kit, cache)
            if kit in locks.names() and kits.present(kit, cache)
            else None
        )

    def _candidates(self, soname: str) -> list[Path]:
        triple = f"{self.target.machine}-linux-gnu"
        places = {"sysroot": ["lib64", f"lib/{triple}"], "compiler": [f"usr/{triple}/lib"]}
        places["compiler"] += [f"usr/lib/{triple}", f"lib/{triple}"]
        found = [
            kit / place / soname
            for role, folders in places.items()
            if (kit := self._kit(role))
            for place in folders
        ]
        installed = self.host.root if plan.matches(self.target, self.host) else None
        for product in (nvidia.CUDA, nvidia.CUDNN, nvidia.TENSORRT):
            if root := self.roots.get(product.key) or self._kit(product.key) or installed:
                libraries = nvidia.find(product, root, self.target).libraries
                found += [
                    path for name, path in libraries.items() if f"{name}.".startswith(f"{soname}.")
                ]
        return found

    def _library(self, soname: str) -> elf.Binary | None:
        paths = [path for path in self._candidates(soname) if elf.is_elf(path.resolve())]
        return elf.read(paths[0], contents=False) if paths else None

    @functools.cached_property
    def interpreter(self) -> elf.Binary | None:
        kit = self._kit("python")
        return elf.read(kit / f"bin/python{self.python}", contents=False) if kit else None
