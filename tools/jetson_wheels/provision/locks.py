"""Reads and writes locks/<kit>.json."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path, PurePosixPath

from ..system import files
from ..system.errors import UsageError
from ..system.project import ROOT, read_text

FORMAT = 1


@dataclass(frozen=True)
class Download:
    registry: str
    name: str
    version: str
    # Relative to the registry's mirror, so that a lock serves every network.
    path: str
    sha256: str
    size: int | None = None
    # Patterns of archive members, and where each goes. Empty keeps the file unopened.
    take: dict[str, str] = field(default_factory=dict)

    @property
    def file_name(self) -> str:
        return PurePosixPath(self.path).name


@dataclass(frozen=True)
class Lock:
    kit: str
    downloads: list[Download]
    # The kit's programs run on the C library inside it, not the machine's.
    own_loader: bool = False
    # The first match in a `take` wins, so its order counts. A lock without this mark was written
    # when it did not, and keeps the key under which caches hold its kit.
    ordered: bool = True

    @property
    def identity(self) -> str:
        if self.ordered:
            takes = [(item.sha256, tuple(item.take.items())) for item in self.downloads]
            return files.short_hash(takes, self.own_loader)
        content = [(item.sha256, sorted(item.take.items())) for item in self.downloads]
        return files.short_hash(content, self.own_loader)

    def version_of(self, prefix: str) -> str | None:
        return next((d.version for d in self.downloads if d.name.startswith(prefix)), None)


def path_of(kit: str) -> Path:
    return ROOT / "locks" / f"{kit}.json"


def names() -> list[str]:
    return sorted(path.stem for path in (ROOT / "locks").glob("*.json"))


def read(kit: str) -> Lock:
    path = path_of(kit)
    try:
        data = json.loads(read_text(path))
        if data["format"] != FORMAT:
            raise UsageError(f"{path} has format {data['format']}. Update this checkout.")
        downloads = [Download(**item) for item in data["downloads"]]
        return Lock(kit, downloads, data["own_loader"], data.get("ordered", False))
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise UsageError(
            f"The lock {path} cannot be read ({error}). Write it with `nox -s lock -- {kit}`."
        ) from None


def write(lock: Lock) -> bool:
    """Says whether the lock changed."""
    with suppress(UsageError):
        # As text, because dictionaries are equal in any order.
        if repr(replace(read(lock.kit), ordered=lock.ordered)) == repr(lock):
            return False
    rows = ",\n".join(f"  {json.dumps(asdict(item))}" for item in lock.downloads)
    head = f'"format": {FORMAT}, "own_loader": {json.dumps(lock.own_loader)}'
    head += f', "ordered": {json.dumps(lock.ordered)}'
    return files.write(path_of(lock.kit), f'{{{head}, "downloads": [\n{rows}\n]}}\n')
