"""Finding Debian's files, with real apt and servers on loopback."""

import hashlib
import json

import pytest

from jetson_wheels.provision import apt, download
from jetson_wheels.provision.locks import Download
from jetson_wheels.system.cache import Cache
from jetson_wheels.system.errors import BuildError, UnreachableError
from machine_roots import write
from support import run

CONTENT = b"an old package"
DIGEST = hashlib.sha256(CONTENT).hexdigest()
DEB = Download("debian", "g++", "4:10-1", "pool/main/g/gcc/g++_10-1_amd64.deb", DIGEST)
SOURCE = Download("debian", "re2", "1-3", "pool/main/r/re2/re2_1.orig.tar.gz", DIGEST)


@pytest.fixture
def ubuntu(mirror, tmp_path, monkeypatch):
    """A machine with no Debian source, whose first apt source is dead."""
    sources = "".join(f"deb [trusted=yes] {mirror.url}/{name} ./\n" for name in ("dead", "ubuntu"))
    config = f'Dir::Etc "{tmp_path}/etc"; APT::Sandbox::User "root";'
    write(tmp_path, {"etc/sources.list": sources, "apt.conf": config})
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    for name in ("MIRROR", "ARCHIVE", "SNAPSHOT"):
        monkeypatch.delenv(f"JETSON_WHEELS_DEBIAN_{name}", raising=False)
    monkeypatch.setattr(apt, "own_mirror", lambda: None)
    # A folder that this machine does not have, as if the package were not installed.
    monkeypatch.setattr(apt, "TEMPLATES", "usr/share/stand-in/templates")
    monkeypatch.setattr(apt, "_recorded", apt._recorded.__wrapped__)

    def offer(template):
        control = "Package: python-apt-common\nVersion: 1\nArchitecture: all\nMaintainer: test\nDescription: stand-in\n"
        info = "Suite: {series}\nBaseURI: https://deb.example.org/debian/\n"
        tree = write(
            tmp_path / "tree", {"DEBIAN/control": control, f"{apt.TEMPLATES}/{template}": info}
        )
        (tree / "DEBIAN").chmod(0o755)
        run("dpkg-deb", "--build", tree, tmp_path / "a.deb")
        data = (tmp_path / "a.deb").read_bytes()
        entry = f"Filename: a.deb\nSize: {len(data)}\nSHA256: {hashlib.sha256(data).hexdigest()}\n"
        write(mirror.folder / "ubuntu", {"a.deb": data, "Packages": control + entry})

    return offer


@pytest.mark.parametrize("template", ["Debian.info", "debian.info"])
def test_a_dead_source_does_not_hide_the_mirror(ubuntu, template):
    ubuntu(template)
    assert apt.mirror() == "https://deb.example.org/debian/"
    assert apt.service("archive") == "https://archive.example.org"


@pytest.mark.parametrize("template", [None, "Ubuntu.info"])
def test_a_failed_search_names_the_setting(ubuntu, template):
    if template:
        ubuntu(template)
    with pytest.raises(UnreachableError, match="Set JETSON_WHEELS_DEBIAN_MIRROR"):
        apt.mirror()


@pytest.fixture
def fetch(mirror, tmp_path, monkeypatch):
    """From a mirror that has dropped every file."""
    monkeypatch.setattr(apt, "own_mirror", lambda: f"{mirror.url}/mirror")
    for name in ("archive", "snapshot"):
        monkeypatch.setenv(f"JETSON_WHEELS_DEBIAN_{name.upper()}", f"{mirror.url}/{name}/")
    return lambda item: download.fetch(item, Cache(tmp_path / "cache")).read_bytes()


def test_a_dropped_file_comes_from_the_archive_if_its_hash_is_right(fetch, mirror):
    write(mirror.folder, {f"archive/debian/{DEB.path}": b"other"})
    with pytest.raises(BuildError, match="wrong SHA-256"):
        fetch(DEB)
    write(mirror.folder, {f"archive/debian/{DEB.path}": CONTENT})
    assert fetch(DEB) == CONTENT


@pytest.mark.parametrize(
    ("item", "listing"),
    [(DEB, "binary/g++/4:10-1/binfiles"), (SOURCE, "package/re2/1-3/srcfiles")],
)
def test_and_otherwise_from_the_snapshots(fetch, mirror, item, listing):
    with pytest.raises(UnreachableError, match=r"HTTP 404.*archive.*JETSON_WHEELS_DEBIAN_SNAPSHOT"):
        fetch(item)
    copies = {"a" * 40: [{"name": "g++_10-1_arm64.deb"}], "b" * 40: [{"name": item.file_name}]}
    files = {
        f"mr/{listing}?fileinfo=1": json.dumps({"fileinfo": copies}),
        f"file/{'b' * 40}": CONTENT,
    }
    write(mirror.folder / "snapshot", files)
    assert fetch(item) == CONTENT
