"""Uploads files with twine, and never over one that the server has."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urljoin

import requests
from twine.commands.upload import upload
from twine.settings import Settings

from ort_jetson.index import listing
from ort_jetson.index.credentials import origin

from ..system import files, wheels
from ..system.errors import UsageError
from ..system.project import say
from .index import wheelhouse

TIMEOUT_SECONDS = 60


class Server:
    """The reading side of a package server.

    twine's --skip-existing works only with PyPI, and would not notice other bytes under the name.
    """

    def __init__(self, session: requests.Session, candidates: Sequence[str]) -> None:
        self.session = session
        for url in candidates:
            if response := self._get(url):
                response.close()
                self.url = url
                return
        raise UsageError(
            f"There is no package index at {' or '.join(candidates)}, so what is already "
            "published cannot be told. Give the address that pip uses as --index."
        )

    def digest(self, wheel: Path) -> str | None:
        """The hash of the server's file with this name, if it has one."""
        page = self._get(f"{self.url}{wheels.name_of(wheel)[0]}/")
        for listed in listing.from_page(page.content, page.url) if page else []:
            if listed.filename == wheel.name:
                return listed.sha256 or self._download_digest(listed.url)
        return None

    def _download_digest(self, url: str) -> str:
        get = self.session.get if origin(url) == origin(self.url) else requests.get
        digest = hashlib.sha256()
        with get(url, stream=True, timeout=TIMEOUT_SECONDS) as response:
            response.raise_for_status()
            for block in response.iter_content(1 << 20):
                digest.update(block)
        return digest.hexdigest()

    def _get(self, url: str) -> requests.Response | None:
        """None if it is not there. For that, a server may redirect to the public index."""
        for _ in range(self.session.max_redirects):
            response = self.session.get(
                url, allow_redirects=False, stream=True, timeout=TIMEOUT_SECONDS
            )
            if not response.is_redirect and response.status_code != 404:
                response.raise_for_status()
                return response
            response.close()
            following = urljoin(url, response.headers.get("Location", ""))
            if response.status_code == 404 or origin(following) != origin(url):
                break
            url = following
        return None


def send(paths: Sequence[Path], settings: Settings, index: str | None, dry_run: bool) -> None:
    base = str(settings.repository_config["repository"]).rstrip("/")
    # Where pypiserver, Nexus, Artifactory and GitLab keep it, then where devpi does.
    candidates = [f"{index.rstrip('/')}/"] if index else [f"{base}/simple/", f"{base}/+simple/"]
    with settings.create_repository().session as session:
        if origin(candidates[0]) != origin(base):
            session.auth = None  # the upload's login is for its own host; netrc serves the other
        server = Server(session, candidates)
        there = {path: server.digest(path) for path in paths}
    for path, theirs in there.items():
        if theirs and theirs != (ours := files.sha256(path)):
            raise wheelhouse.clash(path.name, theirs, ours)
    for path, theirs in there.items():
        if theirs or dry_run:
            say(f"{path.name} {'is already there' if theirs else 'would be uploaded'}")
        else:
            upload(settings, [str(path)])
    say(f"On a device: ort-jetson install --index {server.url}")
