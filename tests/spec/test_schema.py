"""Mistakes that people make in targets.toml."""

import sys

import pytest

from jetson_wheels.spec import schema
from jetson_wheels.system.errors import UsageError
from jetson_wheels.system.project import ROOT, read_toml
from support import copy_checkout, edit, run, tool

TEXT = (ROOT / "targets.toml").read_text()


@pytest.mark.parametrize(
    ("before", "added", "cause"),
    [
        ("[targets.jp62]", "build_number = 2", "build_number is not a known key"),
        ("[targets.jp62.libraries]", "build_number = 2", "targets.jp62.kits.build_number is 2"),
        ("[targets.jp60]", "build_number = 2", "targets.jp62.libraries.build_number is 2"),
        ("[targets.jp60]", 'build_number = "2"', "targets.jp62.libraries.build_number"),
        ("debian_kit =", "build_number = 2", 'ort."1.21".build_number is not a known key'),
        ("[targets.jp62.kits]", 'flash_attention = "false"', 'jp62.flash_attention is "false"'),
        ("[targets.jp62.kits]", "experimental = 1", "jp62.experimental is 1"),
        ("[targets.jp62.kits]", "flash_atention = false", "flash_atention is not a known key"),
        ("[targets.jp62.kits]", 'extra_requirements = ["numpy=1"]', 'requirements.0 is "numpy=1"'),
        ("own_loader = true", "own_loder = true", "own_loder is not a known key"),
    ],
)
def test_a_misplaced_key_or_a_wrong_type_is_named(before, added, cause, tmp_path):
    (tmp_path / "targets.toml").write_text(TEXT.replace(before, f"{added}\n{before}", 1))
    with pytest.raises(UsageError) as error:
        schema.check(read_toml(tmp_path / "targets.toml"))
    assert cause in str(error.value)


def test_every_target_shows_where_its_build_number_goes():
    tables = read_toml(ROOT / "targets.toml")["targets"].values()
    assert all("build_number" in table for table in tables if "not_built" not in table)


def test_nox_still_starts_and_the_build_names_every_mistake(tmp_path):
    path = copy_checkout(tmp_path) / "targets.toml"
    edit(path, "sms = [87]", "sms = 87")
    edit(path, 'aliases = ["jp6"]', 'aliases = "jp6"')
    assert "build-jp6 " in run(sys.executable, "-m", "nox", "--list", cwd=tmp_path)
    said = tool("build", "--target=jp6", "--dry-run", root=tmp_path, ok=False)
    assert "targets.jp62.sms is 87" in said
    assert 'targets.jp62.aliases is "jp6"' in said
