"""Runs a workflow on this machine. Its `run` steps are real, and its actions are stand-ins."""

import fnmatch
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from github import REPOSITORY
from machine_roots import write
from support import ENVIRONMENTS, git, run


class Context(dict):
    """As in GitHub's expressions, what is not set is empty."""

    def __getattr__(self, name):
        value = self.get(name, "")
        return Context(value) if isinstance(value, dict) else value


def evaluate(expression, context):
    python = expression.replace("&&", " and ").replace("||", " or ").replace("\n", " ")
    python = re.sub(r"!(?!=)", " not ", python).strip()
    functions = {"fromJSON": json.loads, "always": lambda: True, "cancelled": lambda: False}
    return eval(python, {**functions, **{name: Context(value) for name, value in context.items()}})


def filled(text, context):
    return re.sub(r"\$\{\{(.*?)\}\}", lambda match: str(evaluate(match[1], context)), str(text))


def allowed(item, context, all_went_well):
    condition = item.get("if", "True").removeprefix("${{").removesuffix("}}")
    overrides = "always()" in condition or "cancelled()" in condition
    return (all_went_well or overrides) and evaluate(condition, context)


class Run:
    """The release workflow for one tag. Every job starts with an empty cache, apart from kits."""

    def __init__(self, github, tag, variables, folder, new_cache, gh):
        self.github, self.tag, self.variables = github, tag, variables
        self.folder, self.new_cache = Path(tempfile.mkdtemp(dir=folder)), new_cache
        self.artifacts = self.folder / "artifacts"
        self.needs, self.log, self.started = {}, "", []
        text = git(github.remote, "show", f"{tag}:.github/workflows/release.yml")
        self.jobs = yaml.safe_load(text)["jobs"]
        # gh speaks plain HTTP to this host name, and through the proxy it can reach nothing else.
        proxies = [f"{name}={github.url}" for name in ("HTTP_PROXY", "HTTPS_PROXY")]
        proxy = " ".join(["GH_HOST=github.localhost", "NO_PROXY=", "no_proxy=", *proxies])
        programs = {
            "gh": f'{proxy} exec {gh} "$@"',
            "nox": f'exec {sys.executable} -m nox "$@"',
            "pipx": "",
        }
        write(
            self.folder / "bin", {name: f"#!/bin/sh\n{text}\n" for name, text in programs.items()}
        )
        for name in programs:
            (self.folder / "bin" / name).chmod(0o755)

    def results(self):
        for name in self.jobs:
            self.job(name)
        return {name: job["result"] for name, job in self.needs.items()}

    def job(self, name):
        job = self.jobs[name]
        needed = [job["needs"]] if isinstance(job.get("needs"), str) else job.get("needs", [])
        repository = {"private": self.github.private, "has_pages": not self.github.private}
        context = {
            "github": {
                "token": "token",
                "repository": REPOSITORY,
                "event": {"repository": repository},
            },
            "needs": {other: self.needs[other] for other in needed},
            "vars": self.variables,
            "secrets": {},
        }
        self.needs[name] = {"result": "skipped", "outputs": {}}
        if not allowed(
            job, context, all(self.needs[other]["result"] == "success" for other in needed)
        ):
            return
        rows = [{}]
        if "strategy" in job:
            rows = evaluate(job["strategy"]["matrix"]["include"][3:-2], context)
            assert rows, "GitHub refuses an empty matrix"
        passed = True
        for row in rows:
            context |= {"matrix": row, "steps": {}}
            self.started.append(filled(job["name"], context))
            passed &= (
                self.steps(job, context) or filled(job.get("continue-on-error"), context) == "True"
            )
        outputs = {
            key: filled(text, context) for key, text in job.get("outputs", {}).items() if passed
        }
        self.needs[name] = {"result": "success" if passed else "failure", "outputs": outputs}

    def steps(self, job, context):
        home = Path(tempfile.mkdtemp(dir=self.folder))
        address = f"{self.github.url}/{REPOSITORY}"
        write(
            home,
            {
                ".gitconfig": f'[url "{self.github.remote}"]\ninsteadOf = {address}\n',
                "temp/.keep": "",
            },
        )
        context["runner"] = {"temp": home / "temp"}
        kept = {
            k: v
            for k, v in os.environ.items()
            if not k.startswith(("GH_", "GITHUB_", "XDG_", "PYTHONPATH"))
        }
        variables = {
            **kept,
            "HOME": str(home),
            "PATH": f"{self.folder / 'bin'}:{os.environ['PATH']}",
            "GITHUB_OUTPUT": str(home / "output"),
            "GITHUB_REF_NAME": self.tag,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_SERVER_URL": self.github.url,
            "RUNNER_TEMP": str(home / "temp"),
            "JETSON_WHEELS_CACHE": str(self.new_cache()),
            **ENVIRONMENTS,
        }
        passed = True
        for step in job["steps"]:
            if not allowed(step, context, passed):
                continue
            env = {
                k: filled(v, context)
                for k, v in {**job.get("env", {}), **step.get("env", {})}.items()
            }
            if "uses" in step:
                given = {k: filled(v, {**context, "env": env}) for k, v in step["with"].items()}
                self.action(step["uses"].partition("@")[0], given, home / "work")
                continue
            (home / "output").write_text("")
            command = ["bash", "-e", "-c", step["run"]]
            done = subprocess.run(
                command, cwd=home / "work", env=variables | env, capture_output=True, text=True
            )
            self.log += f"$ {step['run']}\n{done.stdout}{done.stderr}"
            outputs = dict(row.split("=", 1) for row in (home / "output").read_text().splitlines())
            context["steps"][step.get("id")] = {"outputs": outputs}
            passed &= done.returncode == 0
        return passed

    def action(self, name, given, work):
        match name.removeprefix("actions/"):
            case "checkout":
                run("git", "clone", "-q", "--branch", self.tag, self.github.remote, work)
            case "upload-artifact":
                shutil.copytree(work / given["path"], self.artifacts / given["name"])
            case "download-artifact":
                for artifact in fnmatch.filter(os.listdir(self.artifacts), given["pattern"]):
                    shutil.copytree(
                        self.artifacts / artifact, work / given["path"], dirs_exist_ok=True
                    )
            case "attest-build-provenance":
                assert not self.github.private, "attestations fail in a private repository"
                self.github.attested.append((work / given["subject-checksums"]).read_bytes())
            case other:
                # One tag cannot read another's caches.
                assert other in ("cache/restore", "cache/save")
