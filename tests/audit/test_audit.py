"""Each rule, against a real binary that breaks it."""

import io
import json
import shutil
import sys
import zipfile
from dataclasses import replace

import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.version import Version

from jetson_wheels import audit as auditing
from jetson_wheels.audit import elf
from jetson_wheels.audit.libraries import Places
from jetson_wheels.package import manifest
from jetson_wheels.provision import host
from jetson_wheels.spec import targets
from jetson_wheels.system import wheels
from jetson_wheels.system.cache import Cache
from jetson_wheels.system.project import ROOT
from support import NUMBER, edit, run, tool

JP62 = targets.get("jp62")
CUDA = "onnxruntime/capi/libonnxruntime_providers_cuda.so"


def audit(package, target):
    return auditing.audit(package, target, Places(host.inspect(), Cache.locate(), {}))


class Tampered:
    def __init__(self, wheel, folder):
        self.name, self.folder = wheel.name, folder
        self.tree = wheels.unpack(wheel, folder / "tree")
        self.extra = self.tree / "onnxruntime/capi/libextra.so"

    def rename(self, old, new):
        self.name = self.name.replace(old, new)

    def retag(self, old, new):
        self.rename(old, new)
        edit(next(self.tree.glob("*.dist-info/WHEEL")), old, new)

    def pack(self):
        return wheels.pack(self.tree, self.folder / self.name)

    def problems(self, target=JP62):
        return "\n".join(audit(self.pack(), target).problems)


@pytest.fixture
def wheel(built, cache, tmp_path):
    return Tampered(built.wheel, tmp_path)


def test_our_wheel_passes_with_nothing_unchecked(wheel):
    report = audit(wheel.pack(), JP62)
    assert (report.problems, report.unchecked) == ([], [])


def test_the_wrong_machine(wheel, kit):
    shutil.copy(kit("cmake") / "bin/ninja", wheel.extra)
    machine = elf.read(wheel.extra).machine
    other = "x86_64" if machine == "aarch64" else "aarch64"
    assert f"libextra.so is for {machine}" in wheel.problems(replace(JP62, machine=other))


@pytest.mark.parametrize(
    ("soname", "version"),
    [
        ("libc.so.6", "GLIBC_2.36"),
        ("libstdc++.so.6", "GLIBCXX_3.4.31"),
        ("libstdc++.so.6", "CXXABI_1.3.14"),
    ],
)
def test_a_symbol_version_above_the_jetpacks(wheel, cross, tmp_path, soname, version):
    (tmp_path / "versions").write_text(f"{version} {{ global: newer; }};")
    script = f"-Wl,--version-script={tmp_path / 'versions'}"
    newer = cross.library(tmp_path / soname, 'extern "C" void newer() {}', script, "-nostdlib")
    cross.library(wheel.extra, 'extern "C" void newer(); void f() { newer(); }', newer, "-nostdlib")
    assert f"libextra.so needs {version}, and JetPack 6.1 and 6.2 has" in wheel.problems()


def test_a_soname_that_the_jetpack_lacks(wheel, cross, tmp_path):
    old = cross.library(tmp_path / "libcudnn.so.8")
    cross.library(wheel.extra, "int answer(); int f() { return answer(); }", old)
    assert "needs libcudnn.so.8, which JetPack 6.1 and 6.2 does not have" in wheel.problems()


@pytest.mark.parametrize("name", ["nowhere", "PyNo_Such", "cudaNoSuch"])
def test_a_strong_undefined_symbol(wheel, cross, name):
    source = f'extern "C" void {name}(), optional() __attribute__((weak)); void f() {{ {name}(); optional(); }}'
    cross.library(wheel.extra, source)
    assert wheel.problems().endswith(f"libextra.so has undefined symbols: {name}")


def test_a_symbol_of_a_library_not_at_hand_is_unchecked(wheel, cross, tmp_path):
    absent = cross.library(tmp_path / "libnvinfer.so.10")
    cross.library(wheel.extra, "int answer(); int f() { return answer(); }", absent)
    report = audit(wheel.pack(), JP62)
    assert report.problems == []
    assert report.unchecked == ["libextra.so: 1 symbols of libnvinfer.so.10, not at hand"]


def test_a_bundled_nvidia_library(wheel, cross):
    cross.library(wheel.tree / "onnxruntime_gpu.libs/libcublas-1a2b3c4d.so.12")
    assert "libcublas-1a2b3c4d.so.12 is a bundled NVIDIA library" in wheel.problems()


@pytest.mark.parametrize("tags", ["--enable-new-dtags", "--disable-new-dtags"])
def test_a_build_path_in_rpath(wheel, cross, tags):
    cross.library(wheel.extra, "int x;", f"-Wl,{tags},-rpath,$ORIGIN:/home/me/build")
    assert wheel.problems().endswith("has the build path '/home/me/build' in its RPATH")


@pytest.mark.parametrize("namespace", ["google::protobuf", "onnx"])
def test_exported_protobuf_or_onnx_symbols(wheel, cross, namespace):
    cross.library(wheel.extra, "namespace onnxruntime { void fine() {} }")
    assert wheel.problems() == ""
    cross.library(wheel.extra, f"namespace {namespace} {{ void parse() {{}} }}")
    assert "exports protobuf or ONNX symbols" in wheel.problems()


@pytest.mark.parametrize(
    ("code", "sms", "ptx"),
    [("compute_86,code=sm_86", {86}, set()), ("compute_87,code=compute_87", set(), {87})],
)
def test_no_machine_code_for_the_sm(wheel, built, code, sms, ptx):
    nvcc = [built.folder / "cuda/bin/nvcc", "-ccbin", built.folder / "toolchain/bin/g++"]
    source = built.source / "onnxruntime/core/flash.cu"
    run(
        *nvcc,
        f"-gencode=arch={code}",
        "-shared",
        "-Xcompiler=-fPIC",
        source,
        "-o",
        wheel.tree / CUDA,
    )
    binary = elf.read(wheel.tree / CUDA)
    assert (binary.sms, binary.ptx) == (sms, ptx)
    assert "has no machine code for SM 87" in wheel.problems()


def test_our_reading_of_the_sms_agrees_with_cuobjdump(wheel, kit):
    listing = run(kit("nvcc") / "bin/cuobjdump", "--list-elf", wheel.tree / CUDA)
    assert {int(row.split("sm_")[1].split(".")[0]) for row in listing.splitlines()} == {87}
    assert elf.read(wheel.tree / CUDA).sms == {87}


def test_a_provider_that_the_label_promises(wheel):
    wheel.rename(f"jp62.cuda.{NUMBER}", f"jp62.{NUMBER}")
    assert "promises libonnxruntime_providers_tensorrt.so" in wheel.problems()
    (wheel.tree / CUDA).unlink()
    wheel.rename(f"+jp62.{NUMBER}", "")
    assert "promises libonnxruntime_providers_cuda.so" in wheel.problems()


def test_flash_attention_that_the_label_promises(wheel):
    path = wheel.tree / CUDA
    path.write_bytes(path.read_bytes().replace(b"flash_fwd_kernel", b"other_fwd_kernel"))
    assert "promises flash attention" in wheel.problems()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("aarch64", "x86_64", "the binaries are for aarch64"),
        ("manylinux_2_35", "manylinux_2_5", "the binaries need glibc 2."),
        ("manylinux_2_35", "manylinux_2_39", "a newer glibc than"),
        ("cp310-cp310", "cp311-cp311", "is for 3.10"),
    ],
)
def test_a_tag_that_disagrees(wheel, old, new, cause):
    wheel.retag(old, new)
    assert cause in wheel.problems()


def test_a_renamed_wheel(wheel):
    wheel.rename("manylinux_2_35", "linux")
    wheel.rename("+jp62", "+jp70")
    for cause in ("not those of the file name", "manifest says version", "says jp70, not jp62"):
        assert cause in wheel.problems()


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [("__init__.py", "has no onnxruntime/__init__.py"), ("capi/*pybind11*", "no Python binding")],
)
def test_a_wheel_that_could_not_be_imported(wheel, pattern, cause):
    next(wheel.tree.glob(f"onnxruntime/{pattern}")).unlink()
    assert cause in wheel.problems()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Version: 1.21.0", "Version: 1.22.0", "METADATA says version '1.22.0+"),
        ("Name: onnxruntime-gpu", "Name: other", "METADATA says the name 'other'"),
        ("Name: ", f"X: {'x' * (16 << 20)}\nName: ", "METADATA is larger than the limit"),
    ],
    ids=["version", "name", "size"],
)
def test_metadata_that_disagrees(wheel, old, new, cause):
    edit(next(wheel.tree.glob("*.dist-info/METADATA")), old, new)
    assert cause in wheel.problems()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"machine": "x86_64"}, "says machine x86_64"),
        ({"python": "cp312"}, "says python cp312"),
        ({"target": "jp70"}, "says target jp70"),
        ({"sms": [72]}, "says SMs [72]"),
        ({"providers": {"CPUExecutionProvider": []}}, "says providers CPUExecutionProvider, and"),
        (
            {"providers": {"CPUExecutionProvider": [], "CUDAExecutionProvider": []}},
            "needs libcudart.so.12",
        ),
    ],
    ids=str,
)
def test_a_manifest_that_disagrees(wheel, changes, cause):
    path = next(wheel.tree.glob("*.dist-info/jetson-manifest.json"))
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))
    assert cause in wheel.problems()


def test_a_fault_in_the_audits_reader_does_not_reach_the_manifest(wheel, monkeypatch):
    monkeypatch.setattr(elf, "_gpu_code", lambda data: [(elf.MACHINE_CODE, 72)])
    assert manifest.describe("x", Version("1"), "cp310", JP62, wheel.tree, {}).sms == [87]
    assert "The manifest says SMs [87], and the binaries [72]" in wheel.problems()


def test_a_member_larger_than_the_memory_is_judged(built, cache, tmp_path):
    path = shutil.copy(built.wheel, tmp_path)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        # A member that RECORD lists, so that it is hashed.
        with pytest.warns(UserWarning, match="Duplicate name"):
            member = archive.open("onnxruntime/LICENSE", "w")
        with member:
            member.writelines([bytes(1 << 20)] * 700)
    capped = [
        "sh",
        "-c",
        'ulimit -v 600000 && exec "$@"',
        "sh",
        sys.executable,
        ROOT / "tools/run.py",
    ]
    assert "wrong hash or size for onnxruntime/LICENSE" in run(*capped, "audit", path, ok=False)


def test_a_bad_record(built, cache, tmp_path):
    changed = {"onnxruntime/LICENSE": b"changed", "added.py": b""}
    with (
        zipfile.ZipFile(built.wheel) as old,
        zipfile.ZipFile(tmp_path / built.wheel.name, "w") as new,
    ):
        for name in {*old.namelist(), *changed} - {"onnxruntime/ThirdPartyNotices.txt"}:
            new.writestr(name, changed[name] if name in changed else old.read(name))
    assert audit(tmp_path / built.wheel.name, JP62).problems == [
        "RECORD does not list added.py",
        "RECORD lists onnxruntime/ThirdPartyNotices.txt, which is not in the wheel",
        "RECORD has the wrong hash or size for onnxruntime/LICENSE",
    ]


@settings(max_examples=60)
@given(st.integers(0, 3000), st.binary(min_size=1, max_size=8), st.booleans())
def test_a_garbled_binary_is_read_or_named(built, tmp_path_factory, at, noise, from_the_end):
    data = bytearray(zipfile.ZipFile(built.wheel).read(CUDA))
    at = len(data) - 2000 + at // 2 if from_the_end else at
    data[at : at + len(noise)] = noise
    folder = tmp_path_factory.mktemp("garbled")
    (folder / "a.so").write_bytes(data)
    binaries, problems = elf.read_all(folder)
    assert len(binaries) + len(problems) == 1


@pytest.mark.parametrize(
    "section", [".dynsym", ".dynstr", ".gnu.version", ".gnu.version_r", ".nv_fatbin"]
)
def test_a_wrong_size_or_count_in_a_header_is_named(built, tmp_path, section):
    data = bytearray(zipfile.ZipFile(built.wheel).read(CUDA))
    file = ELFFile(io.BytesIO(data))
    header = file["e_shoff"] + file.get_section_index(section) * file["e_shentsize"]
    sh_size, sh_info = header + 32, header + 44
    (tmp_path / "size.so").write_bytes(data[: sh_size + 5] + b"\x06" + data[sh_size + 6 :])
    if section == ".gnu.version_r":
        (tmp_path / "count.so").write_bytes(data[:sh_info] + b"\xff" * 4 + data[sh_info + 4 :])
    binaries, problems = elf.read_all(tmp_path)
    assert (binaries, len(problems)) == ([], len(list(tmp_path.iterdir())))


def test_the_command_reads_a_strangers_wheel_and_refuses_what_is_not_one(kit, cache, tmp_path):
    stranger = next(kit("reference").glob("*.whl"))
    assert "--target jp62" in tool("audit", stranger, ok=False)
    assert "passes for jp62" in tool("audit", stranger, "--target", "jp6")
    (tmp_path / stranger.name).write_bytes(stranger.read_bytes()[:9999])
    assert "not a readable archive" in tool(
        "audit", tmp_path / stranger.name, "--target=jp6", ok=False
    )
