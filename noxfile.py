"""Every task of the project. A session's own options follow `--`; try `-- --help`."""

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import nox

ROOT = Path(__file__).parent
nox.needs_version = ">=2025.2.9"
nox.options.sessions = ["lint", "tests"]
nox.options.default_venv_backend = "none"

PYPROJECT = nox.project.load_toml(ROOT / "pyproject.toml")
sys.path[:0] = [str(ROOT / "tools")]

from jetson_wheels.system import environments, errors, project  # noqa: E402


def exported_check(words: list[str]) -> list[str]:
    """The file of `--from` and its options. It must run where nothing can be installed."""
    parser = argparse.ArgumentParser("nox -s verify --", add_help=False)
    parser.add_argument("--from", dest="file")
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--offline", action="store_true")
    parsed, others = parser.parse_known_args(words)
    if others or not parsed.file:
        return []
    return [str(Path(parsed.file).resolve()), *(["--gpu"] if parsed.gpu else [])]


def tool(session: nox.Session, group: str, *arguments: str) -> None:
    """Run one of our commands. Sessions that need the same packages share an environment."""
    if arguments == ("verify",) and (check := exported_check(session.posargs)):
        # Not nox's own Python: the check needs the target's, with its NumPy.
        session.run("python3", *check, external=True, log=False)
        return
    wanted = list(PYPROJECT["build-system"]["requires"])
    wanted += nox.project.dependency_groups(PYPROJECT, group)
    with errors.reported():
        python = environments.provide(group, wanted, "--offline" in session.posargs)
    path = f"{python.parent}{os.pathsep}{os.environ['PATH']}"
    env = {**environments.clean_variables(), "PATH": path}
    command = (str(python), "tools/run.py", *arguments, *session.posargs)
    session.run(*command, env=env, include_outer_env=False, external=True, log=False)


def add(name: str, group: str, description: str, *arguments: str) -> None:
    def run(session: nox.Session) -> None:
        tool(session, group, *(arguments or [name]))

    run.__doc__ = description
    nox.session(name=name)(run)


def target_words() -> Iterator[tuple[str, str]]:
    """Only the build has the library that checks targets.toml, so this passes over mistakes."""
    found = project.read_toml(ROOT / "targets.toml")
    section = found.get("targets")
    for name, table in section.items() if isinstance(section, dict) else ():
        if isinstance(table, dict):
            aliases = table.get("aliases")
            about = "Say why not." if "not_built" in table else f"Build for {table.get('title')}."
            for word in [name, *(aliases if isinstance(aliases, list) else [aliases])]:
                if word:
                    yield word, about


with errors.reported():
    for word, about in target_words():
        add(f"build-{word}", "finish", about, "build", f"--target={word}")

add("build", "finish", "Build for this machine.")
add("finish", "finish", "Repair, tag and audit a wheel that `pip wheel` made.")
add("audit", "finish", "Check any wheel against a target.")
add("verify", "finish", "Run a wheel, under QEMU or on this machine's GPU.")
add("patches", "finish", "Check, edit, export or rebase the patch series.")
add("lock", "finish", "Rewrite the locks.")
add("clean", "finish", "Show and free the cache.")
add("bench", "finish", "Estimate the build's cost against ONNX Runtime's defaults.")
add("adopt", "finish", "Check another maker's wheel, and add it to the wheelhouse.")
add("index", "finish", "Add the wheelhouse to a static index.")
add("publish", "publish", "Upload the wheelhouse to a private index.")
add("image", "finish", "Make the container image for cibuildwheel.")
add("release", "finish", "The steps of the release workflow.")
add("lint", "lint", "Run ruff, mypy, import-linter, actionlint and zizmor.")
add("tests", "test", "Run the tests.")
