"""`nox -s lock`."""

from ..spec import options
from ..system.cache import Cache
from ..system.errors import UsageError
from ..system.project import say
from . import locks
from .relock import recipes, resolve


def main(argv: list[str]) -> int:
    known = recipes()
    parser = options.Parser("lock", "Rewrite the locks.")
    parser.add_argument("kits", nargs="*", metavar="KIT", help="default: every kit")
    wanted = parser.parse_args(argv).kits or list(known)
    if unknown := [kit for kit in wanted if kit not in known]:
        raise UsageError(f"There is no kit {unknown[0]}. The kits are: {', '.join(known)}.")
    cache = Cache.locate()
    for kit in wanted:
        changed = locks.write(resolve(kit, known[kit], cache))
        say(f"{kit}: {'rewritten' if changed else 'unchanged'}")
    return 0
