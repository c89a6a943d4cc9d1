"""`nox -s publish`: audits the wheelhouse, then uploads it with twine."""

import hashlib
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urljoin

import requests
from twine.commands.upload import upload
from twine.exceptions import TwineException
from twine.settings import Settings

from ort_jetson.index import listing
from ort_jetson.index.credentials import origin
from ort_jetson.invocation import redact

from . import files, helper_dist, options, targets, wheels
from .audit import audit
from .audit.command import add_roots, roots_of
from .errors import BuildError, UnreachableError, UsageError
from .index import wheelhouse
from .index.wheelhouse import Build
from .project import say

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


def check(builds: Sequence[Build], allow_partial: bool, roots: dict[str, Path]) -> None:
    for build in builds:
        target = targets.get(build.label.target)
        if (lacks := build.label.lacks(target)) and not allow_partial:
            raise BuildError(
                f"{build.wheel.name} lacks {' and '.join(lacks)}, which {target.name} promises. "
                "Nothing was uploaded. Build the full wheel, or pass --allow-partial."
            )
    for build in builds:
        report = audit(build.wheel, targets.get(build.label.target), roots)
        if report.problems:
            raise BuildError(f"{build.wheel.name} fails the audit. Nothing was uploaded.\n{report}")
        say(f"{build.wheel.name} passed the audit")


def _settings(repository: str | None, url: str | None) -> Settings:
    variable = os.environ.get
    if not (repository or url):
        repository, url = variable("TWINE_REPOSITORY"), variable("TWINE_REPOSITORY_URL")
    if not (repository or url):  # twine would go to PyPI, where these names are Microsoft's
        raise UsageError("Name the private index, with --repository-url or --repository.")
    return Settings(
        repository_name=repository or "",
        repository_url=url,
        username=variable("TWINE_USERNAME") or None,
        password=variable("TWINE_PASSWORD") or None,
        cacert=variable("TWINE_CERT") or None,
        non_interactive=True,
        disable_progress_bar=not os.isatty(1),
    )


def _send(paths: Sequence[Path], settings: Settings, index: str | None, dry_run: bool) -> None:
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


def _explained(error: requests.RequestException) -> BuildError:
    status = error.response.status_code if error.response is not None else None
    if status is None:
        return UnreachableError(redact(f"The index cannot be reached: {error}. Run this again."))
    advice = {
        401: "Check TWINE_USERNAME and TWINE_PASSWORD, or the keyring.",
        403: "Check TWINE_USERNAME and TWINE_PASSWORD, and that this user may upload.",
        413: "Raise the server's limit on uploads (client_max_body_size in nginx).",
    }.get(status, "Running this again goes on from here.")
    return BuildError(redact(f"The index refused: {error}. {advice}"))


def main(argv: list[str]) -> int:
    parser = options.Parser("publish", "Audit the wheelhouse, and upload it to a private index.")
    add = parser.add_argument
    add("places", nargs="*", type=Path, metavar="WHEEL|FOLDER", help="default: wheelhouse/")
    where = parser.add_mutually_exclusive_group().add_argument
    where("--repository-url", metavar="URL", help="default: $TWINE_REPOSITORY_URL")
    where("--repository", metavar="NAME", help="a section of ~/.pypirc")
    add("--index", metavar="URL", help="where pip reads it (default: the repository's simple/)")
    add("--target", help="upload only this target's wheels")
    add("--allow-partial", action="store_true", help="accept less than the target promises")
    add("--dry-run", action="store_true", help="audit and compare, but upload nothing")
    add_roots(parser)
    parsed = parser.parse_args(argv)
    try:
        for url in filter(None, (parsed.repository_url, parsed.index)):
            if "@" in url or not origin(url)[1]:
                raise ValueError
    except ValueError:
        raise UsageError(
            "Give an http:// or https:// address with no login in it. The login goes in "
            "TWINE_USERNAME and TWINE_PASSWORD, or in the keyring."
        ) from None
    with tempfile.TemporaryDirectory() as folder:
        try:
            settings = _settings(parsed.repository, parsed.repository_url)
            builds = wheelhouse.find(parsed.places, parsed.target, Path(folder))
            check(builds, parsed.allow_partial, roots_of(parsed))
            # An empty wheel goes after the wheel that it requires.
            paths = [helper_dist.build(Path(folder))[0], *(build.wheel for build in builds)]
            paths += {build.empty.name: build.empty for build in builds}.values()
            _send(paths, settings, parsed.index, parsed.dry_run)
        except requests.RequestException as error:
            raise _explained(error) from None
        except TwineException as error:
            raise UsageError(
                redact(f"twine: {error}\nIt takes the login from TWINE_USERNAME and ")
                + "TWINE_PASSWORD, the keyring, or ~/.pypirc."
            ) from None
    return 0
