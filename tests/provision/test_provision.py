import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jetson_wheels.provision import apt, download, kits, locks
from jetson_wheels.provision.locks import Download, Lock
from jetson_wheels.system import archives
from jetson_wheels.system.cache import Cache
from jetson_wheels.system.errors import BuildError, UnreachableError, UsageError
from support import tar_bytes, tool

ARCHIVE = tar_bytes({"top/bin/tool": b"tool" * 5000, "top/doc/readme": b"doc"})
DIGEST = hashlib.sha256(ARCHIVE).hexdigest()


@pytest.fixture
def empty(tmp_path, mirror, monkeypatch):
    """An empty cache, and a kit `demo` whose one file is on a loopback mirror."""
    (mirror.folder / "a+b.tar").write_bytes(ARCHIVE)
    monkeypatch.setenv("JETSON_WHEELS_JETPACK_MIRROR", mirror.url)
    monkeypatch.setattr(locks, "ROOT", tmp_path)
    monkeypatch.setattr(download.time, "sleep", lambda seconds: None)
    item = Download("jetpack", "demo", "1", "a+b.tar", DIGEST, None, {"*/doc": "", "*": "."})
    locks.write(Lock("demo", [item]))
    return Cache(tmp_path / "cache")


def held(cache):
    return [path for folder in (cache.kits, cache.downloads) for path in folder.glob("*")]


def test_a_cut_download_is_retried_and_the_kit_then_works_offline(empty, mirror):
    with pytest.raises(UnreachableError, match="without --offline"):
        kits.provide("demo", Cache(empty.root, offline=True))
    mirror.cut = 2
    folder = kits.provide("demo", empty)
    assert [str(path.relative_to(folder)) for path in folder.rglob("*")] == ["bin", "bin/tool"]
    assert kits.provide("demo", Cache(empty.root, offline=True)) == folder
    assert len(mirror.fetched) == 3


def test_a_download_that_never_ends_whole_leaves_nothing(empty, mirror):
    mirror.cut = 99
    with pytest.raises(UnreachableError, match="JETSON_WHEELS_JETPACK_MIRROR"):
        kits.provide("demo", empty)
    assert held(empty) == []


def test_a_wrong_hash_names_the_file_and_both_values(empty, mirror):
    (mirror.folder / "a+b.tar").write_bytes(b"other")
    with pytest.raises(BuildError) as error:
        kits.provide("demo", empty)
    assert not isinstance(error.value, UnreachableError)
    assert all(
        s in str(error.value) for s in ("a+b.tar", DIGEST, hashlib.sha256(b"other").hexdigest())
    )
    assert held(empty) == []


def test_a_mirrors_password_is_not_shown(empty, mirror, monkeypatch):
    monkeypatch.setenv(
        "JETSON_WHEELS_JETPACK_MIRROR", mirror.url.replace("//", "//me:secret@") + "/no"
    )
    with pytest.raises(UnreachableError, match="HTTP 404") as error:
        kits.provide("demo", empty)
    assert "secret" not in str(error.value)


def test_a_folder_serves_as_a_mirror(empty, mirror, monkeypatch):
    monkeypatch.setenv("JETSON_WHEELS_JETPACK_MIRROR", str(mirror.folder))
    assert (kits.provide("demo", empty) / "bin/tool").exists()
    assert mirror.fetched == []


def test_several_at_once_download_once(empty, mirror):
    with ThreadPoolExecutor(4) as pool:
        folders = set(pool.map(lambda _: kits.provide("demo", empty), range(4)))
    assert held(empty) == list(folders)
    assert len(mirror.fetched) == 1


def test_a_lock_of_format_1_opens_however_it_was_saved(empty):
    before, path = locks.read("demo"), locks.path_of("demo")
    assert json.loads(path.read_text())["format"] == 1
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert locks.read("demo") == before
    path.write_text("{")
    with pytest.raises(UsageError, match="nox -s lock -- demo"):
        locks.read("demo")


def test_a_kit_that_lost_a_file_is_provided_again(empty, mirror):
    tool_file = kits.provide("demo", empty) / "bin/tool"
    tool_file.unlink()
    with pytest.raises(UnreachableError, match="without --offline"):
        kits.provide("demo", Cache(empty.root, offline=True))
    assert tool_file.parent.is_dir()
    kits.provide("demo", empty)
    assert tool_file.read_bytes() == b"tool" * 5000


@pytest.mark.parametrize("ordered", [True, False], ids=["new lock", "lock without the mark"])
def test_reordering_a_take_gives_another_kit_and_locking_again_does_not(empty, ordered):
    (item,) = locks.read("demo").downloads
    locks.path_of("demo").unlink()
    locks.write(Lock("demo", [item], ordered=ordered))
    first = kits.provide("demo", empty)
    assert not locks.write(Lock("demo", [item]))
    assert kits.folder_of("demo", empty) == first

    assert locks.write(Lock("demo", [replace(item, take=dict(reversed(item.take.items())))]))
    assert (kits.provide("demo", empty) / "doc/readme").exists()
    assert not (first / "doc").exists()


def test_absolute_links_are_mended(tmp_path):
    members = {
        "./usr/lib/a.so.1": b"x",
        "./usr/lib/a.so": "/usr/lib/a.so.1",
        "./usr/up": "../../etc",
    }
    (tmp_path / "a.tar").write_bytes(tar_bytes(members))
    archives.unpack(tmp_path / "a.tar", tmp_path / "out", {"usr": "."})
    assert str((tmp_path / "out/lib/a.so").readlink()) == "a.so.1"
    assert not (tmp_path / "out/up").is_symlink()


def test_a_member_outside_the_folder_is_refused(tmp_path):
    (tmp_path / "a.tar").write_bytes(tar_bytes({"../escaped": b"x"}))
    with pytest.raises(BuildError, match="outside its folder"):
        archives.unpack(tmp_path / "a.tar", tmp_path / "out", {".": "."})
    assert not (tmp_path / "escaped").exists()


paths = st.lists(st.sampled_from(["a", "b", "..", "."]), min_size=1, max_size=4).map("/".join)


@given(st.dictionaries(paths, st.one_of(st.just(b"x"), paths), max_size=6))
def test_no_mix_of_names_and_links_leaves_the_folder(tmp_path_factory, members):
    top = tmp_path_factory.mktemp("unpack")
    (top / "a.tar").write_bytes(tar_bytes(members))
    out = top / "1/2/3/4/out"
    out.mkdir(parents=True)
    try:
        archives.unpack(top / "a.tar", out, {".": "."})
    except BuildError as error:
        assert "a.tar" in str(error)
    made = [p for p in top.rglob("*") if p not in (top / "a.tar", *out.parents)]
    assert all(path.is_relative_to(out) for path in made)
    assert all(path.resolve().is_relative_to(out) for path in made if path.exists())


def test_a_machine_without_a_debian_mirror_learns_of_one_through_apt(tmp_path):
    assert apt.recorded_mirror(tmp_path).rstrip("/").endswith("/debian")


def test_clean_shows_and_frees_only_what_is_named(cache):
    (cache.builds / "one").mkdir(parents=True)
    (cache.builds / "one/object").write_bytes(b"x" * 20_000_000)
    assert "0.02 GB  builds" in tool("clean")
    with cache.holding(cache.builds / "one"):
        assert "A build is using" in tool("clean", "builds", ok=False)
    tool("clean", "builds")
    assert not cache.builds.exists()
    assert any(cache.kits.iterdir())
