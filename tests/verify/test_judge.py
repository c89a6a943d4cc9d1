"""Each way in which the judge fails a wheel."""

import sys

import pytest

from jetson_wheels.system.errors import UsageError
from jetson_wheels.verify.host import floor
from jetson_wheels.verify.target import judge
from jetson_wheels.verify.target.judge import Stage

WHOLLY = {"status": "passed", "nodes": []}
PARTLY = {"status": "partial", "nodes": ["CPUExecutionProvider: Pad"]}
# It passes a case unless its name says otherwise.
RUNNER = """
import json, os, sys
for line in sys.stdin:
    if "crash" in os.path.basename(line):
        sys.exit("the last words")
    last = "spoils" in os.path.basename(line)
    print(json.dumps({"status": "passed", "pid": os.getpid(), "last": last}), flush=True)
    if last:
        break
"""


def faults(stage, **found):
    return judge.verdict(stage, found, "here")[1]


def failed(status, detail="why"):
    return {"status": status, "detail": detail}


def test_an_error_is_excused_by_its_case_and_its_words_and_a_wrong_value_never():
    stage = Stage("", "CUDA", "", {"known": "passed", "new": "passed"}, [("kn*", "no empty axis")])
    refusal = failed("error", "Reduce: no empty axis")
    report, found = judge.verdict(stage, {"known": refusal, "new": PARTLY}, "here")
    assert ("1 refused, as expected: no empty axis" in report, found) == (True, [])
    assert faults(stage, known=failed("error", "CUDA failure 700: an illegal memory access"))
    assert faults(stage, known=failed("wrong", "no empty axis"))
    assert faults(stage, new=refusal)


def test_no_case_falls_below_the_floor():
    stage = Stage(
        "", "CUDA", "", {"a": "error", "b": "error"}, floor={"a": "passed", "b": "partial"}
    )
    assert not faults(stage, a=WHOLLY, b=WHOLLY) + faults(stage, a=WHOLLY, b=PARTLY)
    assert "CPUExecutionProvider: Pad" in faults(stage, a=PARTLY, b=PARTLY)[0]
    assert "the b model" in faults(stage, a=WHOLLY, b=failed("error"))[0]
    assert "floor names b" in faults(stage, a=WHOLLY)[0]


def test_plain_cases_are_counted_and_none_may_be_wrong_where_pypi_has_no_answer():
    stage = Stage("", "CUDA", "", dict.fromkeys("abcd", "error"), plain=list("abc"))
    found = {"a": WHOLLY, "b": PARTLY, "c": failed("wrong"), "d": failed("wrong")}
    report, (fault,) = judge.verdict(stage, found, "here")
    assert "of the 3 plain ones, 1 are right and wholly on it, and 2 are right on any" in report
    assert "the c model" in fault


def test_the_differential_test_needs_enough_cases_of_every_operator_on_the_gpu():
    stage = Stage("", "CUDA", "", least=2)
    fine = {"Pad-0-0": WHOLLY, "Pad-0-1": PARTLY, "Abs-0-0": WHOLLY | failed("agreed")}
    report, found = judge.verdict(stage, fine | {"Abs-0-1": failed("refused")}, "here")
    assert ("agree against the reference: Abs 1" in report, found) == (True, [])
    assert "only 2 cases" in faults(Stage("", "CUDA", "", least=3), **fine)[0]
    assert faults(stage, **fine, **{"Cos-0-0": PARTLY}) == [
        "no case of these ran wholly on CUDA: Cos"
    ]
    for status in ("wrong", "error", "crashed"):
        assert status in faults(stage, **fine, **{"Pad-0-2": failed(status)})[0]


def test_the_differential_test_excuses_only_the_listed_errors():
    stage = Stage("", "CPU", "", excused=[("GRU-*", "no double")], least=0)
    assert not faults(stage, **{"GRU-0-0": failed("error", "it has no double")})
    assert faults(stage, **{"GRU-0-0": failed("error")})
    assert faults(stage, **{"GRU-0-0": failed("wrong", "no double")})
    assert faults(stage, **{"RNN-0-0": failed("error", "no double")})


def test_a_program_must_reach_what_it_is_about_often_enough():
    stage = Stage("graphs/100", "CUDA", "", shares={"fused": 0.5})
    for fused, expected in (
        (50, []),
        (49, ["only 49 of 100 graphs cases were fused, and 50% must be"]),
    ):
        found = {str(n): WHOLLY | {"outcome": "fused" if n < fused else "left"} for n in range(100)}
        assert faults(stage, **found) == expected


def test_the_placement_with_no_gpu_must_be_the_gpus():
    found = {"a": WHOLLY, "b": PARTLY, "never-loaded": failed("error")}
    assert judge.same_placement(found, found) == ("  with no GPU, 2 of 2 get the same nodes", [])
    other = {"a": failed("crashed"), "b": PARTLY | {"nodes": ["CPUExecutionProvider: Cos"]}}
    assert len(judge.same_placement(found, other)[1]) == 2


@pytest.mark.parametrize("jobs", [1, 3])
def test_the_cases_after_a_crash_still_run(jobs, tmp_path):
    for name in ("a", "b-crash", "c-spoils", "d.json"):
        (tmp_path / name).touch()
    found = judge.results([sys.executable, "-c", RUNNER], tmp_path, "CPU", jobs=jobs)
    assert [result["status"] for result in found.values()] == ["passed", "crashed", *["passed"] * 2]
    assert "the last words" in found["b-crash"]["detail"]
    assert found["c-spoils"]["pid"] != found["d"]["pid"]


def test_a_written_floor_is_read_back_however_it_is_saved(tmp_path):
    for name in ("tests/a", "tests/b-crash"):
        (tmp_path / name).mkdir(parents=True)
    stage, path = (
        Stage("tests", "CUDA", "", {"a": "passed", "b-crash": "error"}),
        tmp_path / "floor",
    )
    assert not list(judge.faults_of([sys.executable, "-c", RUNNER], tmp_path, [stage], "", 1, path))
    text = path.read_text() + "\ntests c CPU  # by hand\n"
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert floor.read(path) == {"tests": {"a": "passed", "c": "partial"}}
    path.write_text("tests a\n")
    with pytest.raises(UsageError, match="Line 1 of"):
        floor.read(path)
