"""The parts of `tune` and `run` that need no GPU wheel."""

import math
from types import SimpleNamespace

import pytest

from machine_roots import write
from ort_jetson.board.rootfs import RootFS
from ort_jetson.cli import main
from ort_jetson.model import onnx_file
from ort_jetson.placement.survey import Survey
from ort_jetson.runtime import feeds
from ort_jetson.sessions.plans import Plan
from ort_jetson.sessions.replay import obstacles
from ort_jetson.sessions.settings import Settings
from ort_jetson.system.errors import Error
from ort_jetson.tune import _arguments, power, workspace
from ort_jetson.tune.results import Report, Result
from ort_jetson.tune.search import Search, StepError
from ort_jetson.tune.trial import Facts
from ort_jetson.wheels.manifest import CUDA
from small_models import build, model, node, value


class Steps:
    """A GPU on which each word of a plan's name has a factor, or is an error."""

    def __init__(self, **factors):
        self.factors = {word.replace("_", "-"): factor for word, factor in factors.items()}

    def measure(self, plan):
        found = [factor for word, factor in self.factors.items() if word in str(plan)]
        if errors := [factor for factor in found if isinstance(factor, str)]:
            return Result(plan, errors[0])
        cost = math.prod(found)
        return Result(plan, None, cost, cost, 10, 1, int(cost * 1e8), 0, 0, replayed=True)

    def halve(self):
        if self.factors.get("onnx"):
            raise StepError(self.factors["onnx"])
        return "half.onnx"

    def build_engine(self):
        return None


def search(steps, goal="speed", fp16=False, **facts):
    usual = dict(integrated=False, tensorrt=False, dynamic=False, obstacle=None)
    found = Search(
        steps, Facts({}, convolutions=True, fusable_bias=True, **{**usual, **facts}), goal, fp16
    )
    return [str(result.plan) for result in found.run()], found.results


def test_the_search_keeps_what_helps_and_drops_what_hurts_or_fails():
    steps = Steps(graph=0.5, channels_last=1.3, heuristic=0.995, fused="crashed")
    best, results = search(steps)
    assert best == ["CUDA, graph (pinned)"]
    assert [result.error for result in results if result.error] == ["crashed"]
    assert not any(result.plan.halved or "mapped" in str(result.plan) for result in results)
    assert search(Steps(graph=1.6))[0] == ["CUDA"]


def test_fp16_and_channels_last_are_tried_together():
    steps = Steps(fp16=1.1, channels_last=1.1, **{"fp16, channels-last": 0.5})
    assert search(steps, fp16=True)[0] == ["CUDA, fp16, channels-last"]


def test_a_graph_that_lost_is_tried_again_with_the_faster_kernels():
    steps = Steps(graph=1.1, fp16=0.8, **{"), fp16": 0.5})
    assert search(steps, fp16=True)[0] == ["CUDA, graph (pinned), fp16"]


def test_without_onnx_the_rest_is_still_tuned():
    best, results = search(Steps(graph=0.5, onnx="needs onnx"), fp16=True)
    assert (best, results[2].error) == (["CUDA, graph (pinned)"], "needs onnx")


def test_each_provider_has_its_own_best():
    steps = Steps(graph=0.5, mapped=0.9, TensorRT=0.3)
    best, _ = search(steps, tensorrt=True, integrated=True)
    assert best == ["TensorRT, graph (mapped)", "CUDA, graph (mapped)"]


@pytest.mark.parametrize(
    ("factors", "winner"),
    [
        ({"graph": 2}, "CUDA"),
        ({"copied": 0.9}, "CUDA, copied buffers"),
        ({"copied": 0.9, "no graph": 0.5}, "CUDA, no graph"),
    ],
)
def test_a_wheel_that_replays_by_itself_is_only_asked_how(factors, winner):
    best, results = search(Steps(**factors), replays_itself=True, integrated=True)
    assert best == [winner]
    assert not any(result.plan.buffers for result in results)
    assert results[0].to_dict()["graph"] == "runtime"


def test_tensorrt_keeps_the_helpers_graph_on_such_a_wheel():
    best, _ = search(Steps(pinned=0.5), replays_itself=True, tensorrt=True)
    assert best == ["TensorRT, graph (pinned)", "CUDA"]


def test_the_winner_is_spelt_for_the_cpp_example(tmp_path):
    (tmp_path / "m.onnx").write_bytes(model())
    facts, settings = onnx_file.read(tmp_path / "m.onnx"), Settings(options={"use_tf32": 0})
    plan = Plan(switches=["channels-last", "cuDNN"], half="work/half.onnx")
    assert _arguments(plan, tmp_path / "m.onnx", facts, settings, "entry") == [
        "entry/half.onnx",
        "--option=prefer_nhwc=1",
        "--option=use_tf32=0",
        "--config=jetson.convolutions=cudnn",
    ]


def test_channels_last_is_left_out_where_it_cannot_work():
    _, results = search(Steps(), fp16=True, channels_last=False)
    assert [r for r in results if "channels-last" in r.plan.switches] == []


@pytest.mark.parametrize(("factor", "winner"), [(0.9, "CUDA, cuDNN"), (1.1, "CUDA")])
def test_cudnn_is_tried_against_the_wheels_own_convolutions(factor, winner):
    best, results = search(Steps(cuDNN=factor), own_convolutions=True)
    assert best == [winner]
    assert {"jetson.convolutions": "cudnn"} in [result.to_dict()["config"] for result in results]
    assert not any("heuristic" in str(result.plan) for result in results)
    assert search(Steps(cuDNN=0.5))[0] == ["CUDA"]


def test_changing_shapes_count_only_for_a_range():
    steady = dict(plan=None, median_ms=1, changing_ms=9)
    assert [Result(**steady, ranged=on).cost("speed") for on in (False, True)] == [1, 10]


def test_a_winner_for_one_shape_that_is_slow_on_others_is_named():
    first, *others = (Result(Plan(), None, 1, 1, 10, 1, 0, 0, 0, ms) for ms in (60, 70, 2400))
    texts = [Report("speed", 1, None, [first, best], best, "", 1).to_text() for best in others]
    assert ["40 times slower" in text for text in texts] == [False, True]


def test_the_goal_of_memory_and_its_report():
    best, results = search(Steps(small=0.6, graph=1.1), "memory")
    assert best == ["CUDA, small arena"]
    report = Report("memory", 0.005, "MAXN", results, results[1], "folder", 1)
    assert "takes 40% less memory" in report.to_text() and "Power mode: MAXN" in report.to_text()
    assert {row["provider"] for row in report.to_dict()["candidates"]} == {CUDA}


@pytest.mark.parametrize(
    ("op", "inputs", "words"),
    [
        ("If", "x", "If chooses on the CPU"),
        ("NonZero", "x", "depends on the data"),
        ("RandomNormalLike", "x", "same random numbers"),
        ("Dropout", "x - training", "same random numbers"),
        ("Dropout", "x", None),
    ],
)
def test_what_cannot_be_replayed(op, inputs, words):
    loaded = SimpleNamespace(
        survey=Survey(), session=SimpleNamespace(get_inputs=list, get_outputs=list)
    )
    found = obstacles.find(build([node(op, inputs, "y")], [value("x")], [value("y")]), loaded)
    assert words in found if words else found is None


def test_the_power_mode(tmp_path):
    assert power.mode(RootFS(tmp_path)) is None
    write(tmp_path, {"var/lib/nvpmodel/status": "pmode:0000 fmode:quiet"})
    assert power.mode(RootFS(tmp_path)) == "number 0"
    modes = "# < POWER_MODEL ID=0 NAME=OLD >\n< POWER_MODEL ID=0 NAME=15W >\n"
    write(tmp_path, {"etc/nvpmodel.conf": modes})
    assert power.mode(RootFS(tmp_path)) == "15W"


def test_numpy_files_as_inputs(tmp_path):
    np = pytest.importorskip("numpy")
    file, facts = str(tmp_path / "x.npy"), onnx_file.read(model(batch="N"))

    def given(array, kind="float", bound=feeds.OPTIMAL, **settings):
        np.save(file, array)
        inputs = [SimpleNamespace(name="x:0", type=f"tensor({kind})", shape=["N", 2])]
        shaped = Settings(**settings).shaped(facts, {"x:0": file})
        session = SimpleNamespace(get_inputs=lambda: inputs)
        return feeds.at_bound(session, shaped.ranges(), {"x:0": file}, bound)["x:0"]

    data = np.arange(6.0).reshape(2, 3).T / 2
    assert given(data).dtype == "float32" and (given(data) == data).all()
    assert given(data, bound=feeds.MAX, shapes={"x:0": [(1, 2), (8, 2)]}).shape == (8, 2)
    tiled = given(data, shapes={"x:0": (4, 2)})
    assert tiled.tolist() == [*data.tolist(), data[0].tolist()]
    assert given(data, shapes={"N": 2}).tolist() == data[:2].tolist()
    for array, kind, words in (
        (data.T, "float", "which 2x3 is not"),
        (data, "int64", "holds float64, which does not fit"),
        (np.array([{}]), "float", "not a whole .npy file"),
    ):
        with pytest.raises(Error, match=words):
            given(array, kind)


@pytest.mark.parametrize(
    ("options", "words"),
    [([], "as in --shape N=1"), (["--shape=x:0=1x2", "--cache=m.onnx"], "cannot be written")],
)
def test_tune_refuses_bad_input_before_any_work(options, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(write(tmp_path, {"m.onnx": model(batch="N")}))
    assert main(["tune", "m.onnx", *options]) == 1
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    ("good", "bad"),
    [(b"(1, 2", b"((1,2"), (b"'<f4'", b"[1,2]"), (b"'shape'", b"[[1,2]]"), (b"False", b"'''  ")],
)
def test_a_damaged_numpy_header(good, bad, tmp_path):
    np = pytest.importorskip("numpy")
    file = tmp_path / "x.npy"
    np.save(file, np.ones((1, 2), "f"))
    file.write_bytes(file.read_bytes().replace(good, bad))
    with pytest.raises(Error, match="not a whole"):
        feeds.read(str(file))


def test_a_killed_tunings_folder_goes_and_a_running_ones_stays(tmp_path):
    write(tmp_path, {"tuning-k1ll3d_0/half.onnx": "", "tuning-outcomes/mine.csv": ""})
    own = tmp_path / "tuning-outcomes"
    with workspace.opened(tmp_path) as first, workspace.opened(tmp_path) as second:
        assert set(map(str, tmp_path.glob("tuning-*"))) == {first, second, str(own)}
    assert list(tmp_path.iterdir()) == [own]
