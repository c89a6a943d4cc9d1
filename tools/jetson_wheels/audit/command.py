"""`nox -s audit`."""

import argparse
from pathlib import Path

from .. import options, targets
from ..errors import UsageError
from ..label import Label
from ..project import say
from ..targets import Target
from . import audit, elf
from .package_rules import claim_of

ROOTS = ("cuda", "cudnn", "tensorrt")


def add_roots(parser: argparse.ArgumentParser) -> None:
    for name in ROOTS:
        text = "a folder with the target's libraries, in place of the locked ones"
        parser.add_argument(f"--{name}-root", type=options.folder, metavar="DIR", help=text)


def roots_of(parsed: object) -> dict[str, Path]:
    return {name: root for name in ROOTS if (root := getattr(parsed, f"{name}_root"))}


def target_of(package: Path, named: str | None) -> Target:
    label = Label.of(claim_of(package).version)
    if not named and not label:
        raise UsageError(f"{package.name} does not name its target. Add one, as in --target jp62.")
    return targets.get(named or (label.target if label else ""))


def main(argv: list[str]) -> int:
    parser = options.Parser("audit", "Check wheels or C/C++ tarballs against a target.")
    parser.add_argument("packages", nargs="+", type=Path, metavar="WHEEL")
    parser.add_argument("--target", help="default: the one in the wheel's version")
    add_roots(parser)
    parsed = parser.parse_args(argv)
    failed = False
    for package in parsed.packages:
        target = target_of(package, parsed.target)
        report = audit(package, target, roots_of(parsed))
        failed |= bool(report.problems)
        say(f"{package.name} {'fails' if report.problems else 'passes'} for {target.name}")
        needs = [(f, elf.floor(report.binaries, f)) for f in ("GLIBC", "GLIBCXX", "CXXABI")]
        sms = ", ".join(map(str, sorted({sm for b in report.binaries for sm in b.sms})))
        versions = ", ".join(f"{family}_{need}" for family, need in needs if need)
        say(f"needs      {versions or 'no system library'}\nSMs        {sms or 'none'}")
        if str(report):
            say(str(report))
    return int(failed)
