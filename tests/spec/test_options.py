import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from jetson_wheels.spec import options, targets
from jetson_wheels.spec.label import Label
from jetson_wheels.spec.options import Options
from jetson_wheels.system.errors import UsageError
from support import tool


def parse(*argv):
    return Options.of(options.parser().parse_args(argv))


@pytest.mark.parametrize("text", ["72,87", "87;72", "sm_87, SM72", "8.7 7.2"])
def test_sms_are_read_as_people_write_them(text):
    assert parse("--sm", text).sm == [72, 87]


@pytest.mark.parametrize("text", ["3.11", "311", "cp311", "Python3.11"])
def test_python_is_read_as_people_write_it(text):
    assert parse("--python", text).python == "3.11"


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["--jobs", "0"], "whole number"),
        (["--sm", "orin"], "list of SMs"),
        (["--python", "2.7"], "Python version"),
        (["--cmake-define", "X"], "NAME=VALUE"),
        (["--cuda-root", "/no/such"], "not a folder"),
        (["--tensorrt", "yes"], "auto"),
        (["--flash"], "--no-flash-attention"),
        (["--ort-ref", "v1", "--origin", "debian"], "not allowed with"),
    ],
)
def test_a_bad_option_names_the_cause(argv, cause):
    with pytest.raises(UsageError, match=cause):
        parse(*argv)


def test_config_settings_mean_the_same_as_flags():
    settings = {
        "jetson.target": "jp62",
        "jetson.no-flash-attention": "True",
        "jetson.cpu_only": "false",
        "jetson.cmake-define": ["A=1", "B=x y"],
        "cmake.verbose": "true",
    }
    flags = ["--target=jp62", "--no-flash-attention", "--cmake-define=A=1", "--cmake-define=B=x y"]
    assert options.from_config_settings(settings) == parse(*flags)
    with pytest.raises(UsageError, match="true or false"):
        options.from_config_settings({"jetson.offline": "maybe"})


def test_an_unknown_target_names_the_valid_ones():
    output = tool("build", "--target=jp9", ok=False)
    assert all(target.name in output for target in targets.all_targets())


lesser_labels = st.builds(
    Label,
    st.just("jp62"),
    st.integers(1, 999),
    st.just(True),
    st.booleans(),
    st.booleans(),
    st.sampled_from([(), (72,), (72, 87)]),
)


@given(lesser_labels)
def test_a_label_reads_back_and_a_lesser_one_sorts_below_every_full_build(label):
    version = Version(f"1.21.0+{label}")
    assert Label.of(version) == label
    if label != Label("jp62", label.build):
        assert version < Version("1.21.0+jp62.1")


def test_a_label_says_what_is_missing():
    target = targets.get("jp62")
    assert Label.of(Version("1+jp62.3")).lacks(target) == []
    lacks = Label.of(Version("1+jp62.cuda.noflash.sm72.1")).lacks(target)
    assert lacks == ["TensorRT", "flash attention", "SM 87"]
    assert Label.of(Version("1+jp62.cpu.1")).distribution == "onnxruntime"
    assert Label.of(Version("1.21.0")) is None
