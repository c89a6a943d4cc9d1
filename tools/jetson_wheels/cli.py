"""Hands a command to the module that runs it."""

import importlib

from .errors import UsageError, reported

COMMANDS = {
    "build": "build",
    "step": "compile.ninja",
    "finish": "finish",
    "audit": "audit.command",
    "verify": "verify.command",
    "patches": "patches.command",
    "lock": "provision.relock",
    "clean": "clean",
    "image": "container",
    "bench": "bench.command",
    "index": "index",
    "publish": "publish",
    "release": "release.command",
    "lint": "checks.lint",
    "tests": "checks.tests",
}


def main(argv: list[str]) -> int:
    with reported():
        if not argv or argv[0] not in COMMANDS:
            raise UsageError(f"Name a command: {', '.join(COMMANDS)}.")
        module = importlib.import_module(f".{COMMANDS[argv[0]]}", __package__)
        return int(module.main(argv[1:]))
