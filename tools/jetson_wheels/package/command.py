"""`nox -s finish`."""

from pathlib import Path

from ..audit.package_rules import target_of
from ..spec import options
from ..spec.options import add_roots, roots_of
from ..system.cache import Cache
from ..system.project import say
from .finish import finish, wheelhouse


def main(argv: list[str]) -> int:
    parser = options.Parser("finish", "Strip, repair, tag and audit a wheel from the backend.")
    parser.add_argument("wheel", type=Path)
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: wheelhouse/<target>")
    parser.add_argument("--extras", type=Path, metavar="DIR", help="for all but the wheel itself")
    parser.add_argument("--offline", action="store_true", help="use only what the cache holds")
    add_roots(parser)
    parsed = parser.parse_args(argv)
    out = parsed.out or wheelhouse(target_of(parsed.wheel, None))
    cache = Cache.locate(offline=parsed.offline)
    say(str(finish(parsed.wheel, out, cache, roots_of(parsed), extras=parsed.extras)))
    return 0
