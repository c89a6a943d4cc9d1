"""The launcher, and what a failed build says."""

import json
import sys
import threading
from types import SimpleNamespace

import pytest

from jetson_wheels.compile import costs, launcher, ninja


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("-I/c/b/src/x", "-I../src/x"),
        ("-I/c/b/ort", "-I."),
        ("-ccbin=/c/b/toolchain/g++", "-ccbin=../toolchain/g++"),
        ("/c/b/src/a.cc", "../src/a.cc"),
        ("CMakeFiles/x.dir/c/b/src/a.cc.o", "CMakeFiles/x.dir/c/b/src/a.cc.o"),
        ("/c/bb/a.cc", "/c/bb/a.cc"),
    ],
)
def test_paths_in_the_build_folder_become_relative(word, expected):
    assert launcher.relative(word, "/c/b", "/c/b/ort") == expected


def test_a_small_job_passes_one_that_waits_for_memory(tmp_path):
    ledger, admitted = str(tmp_path), threading.Event()

    def large():
        launcher.admit(ledger, "one", 3000, 4, 4000).close()
        admitted.set()

    with launcher.admit(ledger, "one", 3000, 4, 4000):
        threading.Thread(target=large, daemon=True).start()
        launcher.admit(ledger, "one", 500, 4, 4000).close()
        assert not admitted.wait(0.3)
    assert admitted.wait(30)


def test_another_builds_jobs_take_memory_but_not_cores(tmp_path):
    with (
        launcher.admit(str(tmp_path), "one", 100, 1, 4000),
        launcher.admit(str(tmp_path), "two", 200, 1, 4000),
    ):
        assert sorted(path.read_text() for path in tmp_path.glob("*@*")) == ["100\n", "200\n"]


def test_a_claim_whose_owner_died_frees_its_memory(tmp_path):
    (tmp_path / "dead").write_text("4000")
    launcher.admit(str(tmp_path), "one", 4000, 1, 4000).close()
    assert not (tmp_path / "dead").exists()


def gated(tmp_path, kills):
    """Runs a job that is killed its first `kills` times, and notes each claim that it held."""
    job = f"""
import os, pathlib
top = pathlib.Path({str(tmp_path)!r})
claim = next(p.read_text() for p in (top / "ledger").iterdir() if p.name != "door")
with (top / "claims").open("a") as claims: claims.write(claim)
if len((top / "claims").read_text().split()) <= {kills}: os.kill(os.getpid(), 9)
"""
    limits = {"ledger": str(tmp_path / "ledger"), "jobs": 2, "memory_mb": 6000}
    settings = json.dumps({**limits, "measured": {}, "guesses": [["", 1000]]})
    code = launcher.gate([sys.executable, "-c", job, "-o", "a.o"], str(tmp_path), settings)
    return code, (tmp_path / "claims").read_text().split()


def test_a_killed_job_is_retried_with_the_memory_to_itself(tmp_path):
    assert gated(tmp_path, kills=1) == (0, ["1000", "6000"])
    assert list(costs.measured(tmp_path)) == ["a.o"]


def test_a_job_killed_even_alone_is_called_out_of_memory(tmp_path, capfd):
    assert gated(tmp_path, kills=2)[0] == 137
    message = ninja.first_error(f"FAILED: [code=137] a.o\ng++ -c a.cc\n{capfd.readouterr().err}")
    assert "lack of memory" in message and "a.o" in message and "swapon" in message


def test_the_first_real_error_is_shown():
    log = (
        "[1/3] Building strerror.cc.o\nFAILED: [code=1] a.o\ng++ -Werror=x -Derror: a.cc\n"
        "In file included from a.cc:1:\na.h:3:1: error: first\nFAILED: b.o\ng++\nb.cc:1: error: second\n"
    )
    assert ninja.first_error(log).splitlines()[0] == "a.h:3:1: error: first"


def test_the_report_sums_the_last_cost_of_each_job_by_part(tmp_path):
    rows = (
        '["x/flash_fwd_a.cu.o", 600, 1]\n["a.so", 6, 100]\n["a.so", 60, 700]\n["b.so", 30, 2]\n["c.'
    )
    (tmp_path / "costs.jsonl").write_text(rows)
    table = [row.split() for row in costs.report(tmp_path, ["a.so", "b.so"]).splitlines()[1:]]
    assert table == [["links", "2", "1.5", "700"], ["total", "2", "1.5", "700"]]


def test_cache_hits_do_not_shorten_the_time_left(tmp_path, monkeypatch, capsys):
    jobs = [f"{n}.cu.o" for n in range(12)]
    clock = iter([0, *[1] * 8, 120])
    monkeypatch.setattr(ninja, "outputs", lambda folder: jobs)
    monkeypatch.setattr(ninja, "time", SimpleNamespace(monotonic=clock.__next__))
    progress = ninja.Progress(tmp_path)
    (tmp_path / "costs.jsonl").write_text(json.dumps([jobs[8], 120, 1]) + "\n")
    for number, job in enumerate(jobs[:9], 1):
        progress(f"[{number}/12] Building CUDA object {job}")
    assert capsys.readouterr().out == "[9/12] 2 min gone, about 6 min left\n"


def test_the_time_left_forgets_a_busy_hour(tmp_path, monkeypatch, capsys):
    jobs = [f"{n}.cu.o" for n in range(46)]
    # Six jobs of ten minutes each, and then twenty of one minute.
    clock = iter([*range(0, 3600, 600), *range(3600, 4801, 60)])
    monkeypatch.setattr(ninja, "outputs", lambda folder: jobs)
    monkeypatch.setattr(ninja, "time", SimpleNamespace(monotonic=clock.__next__))
    progress = ninja.Progress(tmp_path)
    for number, job in enumerate(jobs[:26], 1):
        with (tmp_path / "costs.jsonl").open("a") as rows:
            print(json.dumps([job, 30, 1]), file=rows)
        progress(f"[{number}/46] Building CUDA object {job}")
    assert capsys.readouterr().out.endswith("[26/46] 80 min gone, about 20 min left\n")
