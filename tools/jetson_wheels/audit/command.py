"""`nox -s audit`."""

from pathlib import Path

from ..provision import host
from ..spec import options
from ..spec.options import add_roots, roots_of
from ..system.cache import Cache
from ..system.project import say
from . import audit, elf
from .libraries import Places
from .package_rules import target_of


def main(argv: list[str]) -> int:
    parser = options.Parser("audit", "Check wheels, C/C++ tarballs or .deb files against a target.")
    parser.add_argument("packages", nargs="+", type=Path, metavar="WHEEL")
    parser.add_argument("--target", help="default: the one in the wheel's version")
    add_roots(parser)
    parsed = parser.parse_args(argv)
    places = Places(host.inspect(), Cache.locate(), roots_of(parsed))
    failed = False
    for package in parsed.packages:
        target = target_of(package, parsed.target)
        report = audit(package, target, places)
        failed |= bool(report.problems)
        say(f"{package.name} {'fails' if report.problems else 'passes'} for {target.name}")
        needs = [(f, elf.floor(report.binaries, f)) for f in ("GLIBC", "GLIBCXX", "CXXABI")]
        sms = ", ".join(map(str, sorted({sm for b in report.binaries for sm in b.sms})))
        versions = ", ".join(f"{family}_{need}" for family, need in needs if need)
        say(f"needs      {versions or 'no system library'}\nSMs        {sms or 'none'}")
        if str(report):
            say(str(report))
    return int(failed)
