"""`nox -s finish`."""

from pathlib import Path

from ..audit.libraries import Places
from ..audit.package_rules import target_of
from ..provision import host
from ..spec import options
from ..spec.options import add_roots, roots_of
from ..spec.outputs import WHEELHOUSE
from ..system.cache import Cache
from ..system.project import say
from .finish import finish


def main(argv: list[str]) -> int:
    parser = options.Parser("finish", "Strip, repair, tag and audit a wheel from the backend.")
    parser.add_argument("wheel", type=Path)
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: wheelhouse/<target>")
    parser.add_argument("--extras", type=Path, metavar="DIR", help="for all but the wheel itself")
    parser.add_argument("--offline", action="store_true", help="use only what the cache holds")
    add_roots(parser)
    parsed = parser.parse_args(argv)
    out = parsed.out or WHEELHOUSE / target_of(parsed.wheel).name
    places = Places(host.inspect(), Cache.locate(offline=parsed.offline), roots_of(parsed))
    say(str(finish(parsed.wheel, out, places, extras=parsed.extras)))
    return 0
