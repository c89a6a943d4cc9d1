"""`tune`, the tuned `session()` and `run`, on a real GPU wheel over stand_in/graph_twin.py."""

import json
import textwrap

import pytest

import twin
from machine_roots import write
from ort_jetson.wheels.features import REPLAY
from small_models import partly_on_the_cpu
from twin import network, options_seen, program


@pytest.fixture
def gpu(board):
    return twin.install(board)


def test_tune_survives_bad_candidates_and_session_uses_the_winner(gpu):
    arguments = ["tune", "net.onnx", "--shape=x=1x2x4x4", "--json"]
    said = gpu.helper(*arguments, GRAPH_TWIN="nhwc-crash integrated")
    report = json.loads(said.stdout)
    rows = {row["name"]: row for row in report["candidates"]}
    assert list(rows)[:3] == ["CUDA", "CUDA, graph (pinned)", "CUDA, graph (mapped)"]
    (crashed,) = (row for name, row in rows.items() if name.endswith("channels-last"))
    assert "killed by signal 6" in crashed["error"]
    winner = rows[report["winner"]]
    assert winner["graph"] and winner["median_ms"] < rows["CUDA"]["median_ms"]
    assert (winner["difference"], winner["p99_ms"] >= winner["median_ms"]) == (0, True)
    assert 0 < rows["CUDA"]["cpu_ms"] < rows["CUDA"]["median_ms"]  # the twin sleeps in each run
    assert report["arguments"][0] == "net.onnx"
    assert "Trying CUDA, graph (pinned), 0:00 elapsed" in said.stderr
    assert not list(gpu.folder.glob(".cache/ort-jetson/tuning-*"))
    text = """
        s = session(open("net.onnx", "rb").read())
        check(s, None, feed(1))
        print(dict(s.get_run_counts()), type(session("net.onnx", tuned=False)) is type(cpu))
    """
    result = program(gpu, text)
    assert (result.stdout, result.stderr) == ("{'replayed': 1} True\n", "")
    assert options_seen(gpu)[-1]["cudnn_conv_algo_search"] == "HEURISTIC"  # its shape is dynamic


def test_the_table_says_why_there_is_no_graph(gpu):
    write(gpu.folder, {"det.onnx": partly_on_the_cpu()})
    table = gpu.helper("tune", "det.onnx").stdout
    assert "* CUDA " in table
    assert "CUDA, graph (pinned): no CUDA graph: Det runs on CPUExecutionProvider" in table


def test_a_tuned_session_behaves_as_any_other(gpu):
    text = """
        warnings.simplefilter("error")
        for buffers in ("pageable", "pinned", "mapped"):
            store(buffers)
            s = session("net.onnx")
            assert isinstance(s, ort.InferenceSession) and s._model_path == "net.onnx"
            kept = [check(s, None, feed(seed)) for seed in range(3)]
            np.testing.assert_equal(kept, [cpu.run(None, feed(seed)) for seed in range(3)])
            check(s, ["best", "y"], feed(3))
            check(s, ("best",), {"x": np.asfortranarray(feed(4)["x"])})
            check(s, None, {"x": feed(6)["x"].tolist()})
            assert s.get_run_counts() == {"replayed": 6}
            check(s, None, feed(5, (2, 2, 3, 4)))
            doubles = {"x": np.ones((1, 2, 4, 4))}
            for names, given in ((["z"], feed(0)), (None, {}), (None, doubles)):
                try:
                    print(s.run(names, given))
                except Exception:
                    pass
            passed = []
            def work(first):
                for seed in range(first, 40, 4):
                    passed.append(check(s, None, feed(seed, (1, 2, 5 if seed % 5 == 0 else 4, 4))))
            threads = [threading.Thread(target=work, args=(n,)) for n in range(4)]
            [t.start() for t in threads], [t.join() for t in threads]
            assert (len(passed), s.get_run_counts()["replayed"]) == (40, 6 + 32)
            s.io_binding()
            assert s.get_provider_options()[s.get_providers()[0]]["user_compute_stream"] == "0"
        s.set_providers(["CPUExecutionProvider"])
        check(s, None, feed(7))
        assert s.get_run_counts()["replayed"] == 6 + 32
        del s
        gc.collect()
        assert graph_twin.allocated() == (0, 0)
    """
    assert program(gpu, text).stdout == ""


def test_the_wheels_own_replay_takes_the_place_of_the_helpers(rig, gpu):
    if REPLAY not in rig.features:
        pytest.skip("this wheel does not replay by itself")
    del gpu.variables["GRAPH_TWIN_OLD_DRIVER"]
    text = """
        store(switches=["no graph"])
        s = session("net.onnx")
        check(s, None, feed(0))
        print(type(s) is type(cpu), s.get_replay_obstacle())
    """
    assert program(gpu, text).stdout == "True replay is turned off\n"
    assert "graph (" not in gpu.helper("tune", "net.onnx", "--shape=x=1x2x4x4").stdout


def test_the_variable_that_turns_replay_off_also_stops_the_helpers(gpu):
    text = "store(); print(type(session('net.onnx')) is type(cpu))"
    assert program(gpu, text, ORT_CUDA_REPLAY="Off").stdout == "True\n"


def test_a_session_keeps_its_model_when_the_file_changes_or_goes(gpu):
    write(gpu.folder, {"other.onnx": network([5, 6, 7, 8])})
    text = """
        store()
        first, second, third = (session("net.onnx") for _ in range(3))
        os.chdir("/")
        def counts(s):
            for shape in ((2, 2, 4, 4), (1, 2, 4, 4)):
                given = feed(1, shape)
                np.testing.assert_equal(s.run(None, given), cpu.run(None, given))
            print(s.get_run_counts()["replayed"])
        counts(first)
        home = Path.home()
        (home / "other.onnx").replace(home / "net.onnx")
        counts(second)
        (home / "net.onnx").unlink()
        counts(third)
    """
    assert program(gpu, text).stdout.split() == ["1", "0", "0"]


def test_a_candidate_with_other_numbers_is_dropped(gpu):
    said = gpu.helper("tune", "net.onnx", "--shape=x=1x2x4x4", "--json", GRAPH_TWIN="nhwc-wrong")
    report = json.loads(said.stdout)
    (wrong,) = (row for row in report["candidates"] if row["name"].endswith("channels-last"))
    assert wrong["error"] and wrong["difference"] > report["tolerance"]
    assert "channels-last" not in report["winner"]


def test_a_plan_chooses_cudnn_unless_the_caller_has_chosen(gpu):
    text = """
        import onnxruntime as ort
        from ort_jetson.runtime.api import config_entry
        store(switches=["cuDNN"], buffers="")
        plain, own = ort.SessionOptions(), ort.SessionOptions()
        own.add_session_config_entry("jetson.convolutions", "auto")
        made = [session("net.onnx", session_options=given) for given in (None, plain, own)]
        for options in [*(s.get_session_options() for s in made), plain]:
            print(config_entry(options, "jetson.convolutions"))
    """
    assert program(gpu, text).stdout.split() == ["cudnn", "cudnn", "auto", "None"]


def test_a_graph_that_would_be_wrong_is_not_used(gpu):
    text = """
        store(switches=["channels-last"])
        for fault in ("stale", "copy-from-host", "input-on-cpu"):
            os.environ["GRAPH_TWIN"] = fault
            s = session("net.onnx")
            check(s, None, feed(1))
            assert type(s) is type(cpu)
            assert '"prefer_nhwc": "1"' in Path("options").read_text().splitlines()[-1]
    """
    said = program(gpu, text).stderr
    for words in ("a replay differs", "takes values from the CPU", "'x' is read by the CPU"):
        assert words in said


def test_which_stored_plan_applies(gpu):
    write(gpu.folder, {"half.onnx": network([5, 6, 7, 8])})
    text = """
        def used(**arguments):
            s = session("net.onnx", **arguments)
            same = np.array_equal(s.run(None, feed(0))[0], cpu.run(None, feed(0))[0])
            print("plain" if type(s) is type(cpu) else "graph", "fp32" if same else "fp16")
        store(half=os.path.abspath("half.onnx"), fp16=True)
        used(), used(fp16=True)
        next(Path(".cache").rglob("half.onnx")).write_bytes(b"cut short")
        used(fp16=True)
        store()
        used(), used(fp16=True), used(provider_options={"enable_cuda_graph": 1})
        for record in Path(".cache").rglob("plans.json"):
            record.write_text(record.read_text().replace("pinned", "from a later release"))
        used()
    """
    expected = ["plain fp32", "graph fp16", "plain fp32", "graph fp32", "graph fp32"]
    assert program(gpu, text).stdout.splitlines() == [*expected, "plain fp32", "plain fp32"]


APP = """
    import pickle, sys, numpy as np, onnxruntime as ort

    class Mine(ort.InferenceSession):
        def __init__(self, *arguments, **named):
            self.name = "mine"
            super().__init__(*arguments, **named)

        def __getstate__(self):
            return self.name

        def __setstate__(self, name):
            self.name = name

    x = {"x": np.ones((1, 2, 4, 4), np.float32)}
    cpu = ort.InferenceSession("net.onnx", providers=["CPUExecutionProvider"])
    mine = Mine("net.onnx", None, ["CUDAExecutionProvider"], [{"use_tf32": 0}])
    np.testing.assert_equal(mine.run(None, x), cpu.run(None, x))
    assert isinstance(mine, Mine) and pickle.loads(pickle.dumps(mine)).name == "mine"
    ort.InferenceSession("model.onnx", providers=ort.get_available_providers()[:1])
    try:
        ort.InferenceSession("gone.onnx", providers=["CUDAExecutionProvider"])
    except Exception as error:
        print(type(error).__name__, __name__, sys.argv[1:], cpu.get_providers()[0])
    sys.exit(7)
"""


def test_run_gives_a_program_the_tuned_settings(gpu):
    write(gpu.folder, {"app.py": textwrap.dedent(APP)})
    program(gpu, "store()")
    result = gpu.helper("run", "app.py", "--gpu", "-h", code=7)
    assert result.stdout == "NoSuchFile __main__ ['--gpu', '-h'] CPUExecutionProvider\n"
    lines = result.stderr.replace(f"{gpu.folder}/", "").splitlines()
    assert lines[0] == "ort-jetson: net.onnx: CPU, left alone"
    assert "net.onnx: tuned (CUDA, graph (pinned)); nodes: " in lines[2]
    assert lines[2].endswith("1 of 1 runs replayed the graph")
    assert "model.onnx: not tuned" in lines[3] and lines[4].endswith(" tune model.onnx")
    assert any(seen["use_tf32"] == "0" for seen in options_seen(gpu))
    moved = gpu.helper("run", "--gpu", "-m", "app", code=7)
    assert moved.stdout == "NoSuchFile __main__ [] CUDAExecutionProvider\n"
    assert "(2 such sessions)" in moved.stderr


def test_the_tune_command_that_run_prints_has_the_programs_shapes(gpu):
    text = """
        import sys, numpy as np, onnxruntime as ort
        s = ort.InferenceSession("net.onnx", providers=["CUDAExecutionProvider"])
        for batch in sys.argv[1:]:
            x = np.ones((int(batch), 2, 5, 4), np.float32)
            s.run(None, input_feed={"x": x.tolist() if batch == "2" else x})
    """
    write(gpu.folder, {"app.py": textwrap.dedent(text)})
    assert "To tune it, add --shape for x to: " in gpu.helper("run", "app.py").stderr
    assert gpu.helper("run", "app.py", 2).stderr.endswith(" --shape=x=2x2x5x4\n")
    command = gpu.helper("run", "app.py", 3, 1).stderr.partition("To tune it, run: ")[2]
    assert command.endswith(" --shape=x=1x2x5x4:3x2x5x4:3x2x5x4\n")
    gpu.run("sh", "-c", command)
    assert "2 of 3 runs replayed the graph" in gpu.helper("run", "app.py", 3, 1, 3).stderr
