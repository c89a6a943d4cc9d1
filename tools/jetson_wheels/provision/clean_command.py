"""`nox -s clean`: shows what the cache holds, and frees the parts that are named."""

import shutil
from contextlib import ExitStack
from pathlib import Path

from filelock import Timeout

from ..spec import options
from ..system import files
from ..system.cache import Cache
from ..system.errors import BuildError, UsageError
from ..system.project import say


def _parts(cache: Cache) -> dict[str, tuple[list[Path], str]]:
    scratch = [cache.root / name for name in ("apt", "conda", "pycache", "results")]
    scratch += [*cache.root.glob(".finish-*"), *cache.root.glob(".wheel-*")]
    return {
        "builds": ([cache.builds], "build folders; ccache refills one in minutes"),
        "kits": (
            [cache.kits, cache.root / "inventories"],
            "toolchains and sources; downloaded again",
        ),
        "ccache": ([cache.root / "ccache"], "compiled objects; compiled again, which takes hours"),
        "downloads": ([cache.downloads, *scratch], "archives, package lists and leftovers"),
    }


def main(argv: list[str]) -> int:
    cache = Cache.locate()
    parts = _parts(cache)
    parser = options.Parser("clean", "Show the cache, and free the parts that are named.")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(parts)} or all")
    named = parser.parse_args(argv).parts
    if unknown := sorted(set(named) - {*parts, "all"}):
        raise UsageError(f"The cache has no {unknown[0]}. Choose from {', '.join(parts)}, all.")
    say(str(cache.root))
    with ExitStack() as held:
        for folder in (cache.kits, *cache.builds.glob("*")) if named else ():
            try:
                held.enter_context(cache.lock(folder).acquire(timeout=0))
            except Timeout:
                raise BuildError(f"A build is using {folder}. Let it end, or stop it.") from None
        for name, (folders, meaning) in parts.items():
            size = sum(map(files.size, folders)) / 1e9
            if freed := name in named or "all" in named:
                for folder in filter(Path.exists, folders):
                    # Renamed first, so that a kill cannot leave half a kit that looks whole.
                    doomed = folder.with_name(f".finish-{folder.name}.freed")
                    shutil.rmtree(doomed, ignore_errors=True)
                    shutil.rmtree(folder.rename(doomed))
            say(f"{size:7.2f} GB  {name:<10} {'freed' if freed else meaning}")
    if not named:
        say("Free a part with, for example, `nox -s clean -- builds`.")
    return 0
