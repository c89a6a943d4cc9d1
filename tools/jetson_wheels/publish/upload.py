"""Uploads files with twine, and never over one that the server has."""

from collections.abc import Sequence
from pathlib import Path

from twine.commands.upload import upload
from twine.settings import Settings

from ..system import files
from ..system.project import say
from .index import wheelhouse
from .server import Server


def send(paths: Sequence[Path], settings: Settings, index: str | None, dry_run: bool) -> None:
    with settings.create_repository().session as session:
        server = Server(session, str(settings.repository_config["repository"]), index)
        there = {path: server.digest(path.name) for path in paths}
    for path, theirs in there.items():
        if theirs and theirs != (ours := files.sha256(path)):
            raise wheelhouse.clash(path.name, theirs, ours)
    for path, theirs in there.items():
        if theirs or dry_run:
            say(f"{path.name} {'is already there' if theirs else 'would be uploaded'}")
        else:
            upload(settings, [str(path)])
    say(f"On a device: ort-jetson install --index {server.url}")
