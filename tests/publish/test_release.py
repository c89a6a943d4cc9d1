import json
import re
import shlex
import shutil

import pytest
import yaml

from jetson_wheels.provision import locks
from jetson_wheels.publish import container
from jetson_wheels.spec import options, targets
from jetson_wheels.spec.options import Options
from jetson_wheels.system import files
from jetson_wheels.system.project import ROOT, read_toml
from support import run, tool

UBUNTU_GLIBC = {"20.04": "2.31", "22.04": "2.35", "24.04": "2.39"}


@pytest.mark.parametrize("route", ["container", "cross"])
def test_the_matrix_has_every_target_and_requires_its_tensorrt(route):
    jobs = {
        job["target"]: job
        for job in json.loads(tool("release", "matrix", "--route", route))["include"]
    }
    assert list(jobs) == [target.name for target in targets.all_targets()]
    assert (jobs["jp62"]["tensorrt"], jobs["jp62"]["experimental"]) == ("required", False)
    assert (
        jobs["jp62"]["runner"].endswith("-arm")
        == bool(jobs["jp62"]["route"])
        == (route == "container")
    )
    assert (jobs["jp51"]["route"], jobs["jp51"]["runner"]) == ("", jobs["jp62"]["runner"])
    assert (jobs["x86"]["route"], jobs["x86"]["tensorrt"]) == ("", "off")


def test_assemble_promotes_the_same_files_and_refuses_less_than_promised(built, tmp_path):
    wheelhouse, out = tmp_path / "wheelhouse", tmp_path / "dist"
    command = ["release", "assemble", "--wheelhouse", wheelhouse, "--out", out]
    assert "no wheel for jp62" in tool(*command, env=built.env, ok=False)
    shutil.copytree(built.out, wheelhouse / "jp62")
    assert "no wheel for jp70" in tool(*command, env=built.env, ok=False)
    command += ["--target", "jp62"]
    assert "lacks TensorRT" in tool(*command, env=built.env, ok=False)
    assert not out.exists()

    tool(*command, "--allow-partial", env=built.env)
    assert (out / built.wheel.name).read_bytes() == built.wheel.read_bytes()
    assert (
        run("sha256sum", "--check", "SHA256SUMS", cwd=out).count(": OK")
        == len(list(out.iterdir())) - 1
    )
    sbom = json.loads((out / "sbom.cdx.json").read_text())
    hashes = {entry["content"] for part in sbom["components"] for entry in part["hashes"]}
    assert {
        files.sha256(built.wheel),
        locks.read("cudnn-9.3-aarch64").downloads[0].sha256,
    } <= hashes
    assert set(sbom["dependencies"][0]["dependsOn"]) < {
        part["bom-ref"] for part in sbom["components"]
    }


def test_workflows_pin_their_actions_and_keep_secrets_from_pull_requests():
    for path in (ROOT / ".github/workflows").glob("*.yml"):
        text = path.read_text()
        workflow = yaml.safe_load(text)
        assert workflow["permissions"] == {}
        assert all(
            re.fullmatch(r".+@[0-9a-f]{40}", used) for used in re.findall(r"uses: (\S+)", text)
        )
        # YAML reads the key `on` as true.
        assert "secrets." not in text or workflow[True] == {"push": {"tags": ["v*"]}}


@pytest.mark.parametrize("target", targets.all_targets(), ids=lambda target: target.name)
def test_the_images_glibc_is_the_jetpacks(target):
    assert UBUNTU_GLIBC[target.ubuntu] == target.glibc


def test_plain_cibuildwheel_builds_what_nox_would():
    table = read_toml(ROOT / "pyproject.toml")["tool"]["cibuildwheel"]
    target = targets.get(table["config-settings"]["jetson.target"])
    variables = container.cibuildwheel_environment(Options(), target, "docker")
    assert table["build"] == variables["CIBW_BUILD"]
    assert table["manylinux-aarch64-image"] == variables["CIBW_MANYLINUX_AARCH64_IMAGE"]


def test_options_reach_the_backend_in_the_container(tmp_path):
    chosen = Options(
        "jp62", "3.11", sm=[72, 87], no_flash_attention=True, cmake_define=["A=x y", "B=$(id)"]
    )
    variables = container.cibuildwheel_environment(chosen, targets.get("jp62"), "podman")
    settings = {}
    for word in shlex.split(variables["CIBW_CONFIG_SETTINGS"]):
        settings.setdefault(word.partition("=")[0], []).append(word.partition("=")[2])
    assert options.from_config_settings(settings) == chosen

    variables = container.cibuildwheel_environment(
        Options(tensorrt_root=tmp_path), targets.get("jp62"), "podman"
    )
    assert f"--volume={tmp_path}:/inputs/tensorrt-root" in variables["CIBW_CONTAINER_ENGINE"]
    assert variables["JETSON_WHEELS_ROOTS"] == "--tensorrt-root=/inputs/tensorrt-root"
