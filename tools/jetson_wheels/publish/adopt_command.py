"""`nox -s adopt`."""

import argparse
import re
from pathlib import Path

from ..audit.libraries import Places
from ..provision import host
from ..spec import options, targets
from ..spec.options import add_roots, roots_of
from ..spec.outputs import WHEELHOUSE
from ..spec.schema import Adopted
from ..system.cache import Cache
from .adopt import adopt


def _sha256(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{64}", text.lower()):
        raise argparse.ArgumentTypeError(f"{text!r} is not the 64 digits of a SHA-256")
    return text.lower()


def _maker(text: str) -> str:
    if not (text.isprintable() and 0 < len(text) <= 200):
        raise argparse.ArgumentTypeError("give a name on one line, of up to 200 characters")
    return text


def main(argv: list[str]) -> int:
    parser = options.Parser("adopt", "Check another maker's wheel, and add it to the wheelhouse.")
    add = parser.add_argument
    about = "a file, an address or a requirement (default: those that targets.toml lists)"
    add("wheel", nargs="?", metavar="WHEEL|REQUIREMENT", help=about)
    add("--target", help="what to adopt it for")
    add("--sha256", type=_sha256, metavar="HASH", help="refuse the wheel if it has another")
    add("--maker", type=_maker, metavar="NAME", help="whose it is (default: where it came from)")
    add("--python", type=options.python_version, help="for a requirement (default: the JetPack's)")
    add("--build-number", type=options.count, metavar="N", help="of the empty wheel (default: 1)")
    add("--out", type=Path, metavar="DIR", help="default: wheelhouse/<target>")
    add("--no-verify", action="store_true", help="audit the wheel, but do not run it")
    add_roots(parser)
    parsed = parser.parse_args(argv)
    target = targets.get(parsed.target).name if parsed.target else None
    details = (parsed.sha256, parsed.maker, parsed.python)
    if parsed.wheel is not None:
        if target is None:
            parser.error("name the target to adopt it for, as in --target jp72")
        wanted = [Adopted(target, parsed.wheel, *details, parsed.build_number or 1)]
    else:
        if any(details) or parsed.build_number:
            parser.error("--sha256, --maker, --python and --build-number go with a wheel")
        wanted = [each for each in targets.adopted() if target in (None, each.target)]
        if not wanted:
            parser.error("name a wheel, or list some under [[adopted]] in targets.toml")
    places = Places(host.inspect(), Cache.locate(), roots_of(parsed))
    for each in wanted:
        adopt(each, parsed.out or WHEELHOUSE / each.target, places, verify=not parsed.no_verify)
    return 0
