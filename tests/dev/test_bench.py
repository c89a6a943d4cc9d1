from jetson_wheels.dev.bench import sample
from jetson_wheels.dev.bench.sample import Job


def job(output, *sources):
    return Job(output, (), sources)


def test_the_estimate_pairs_whole_batches_and_counts_what_is_left_out():
    tuned = [job(f"onnxruntime_providers/{n}.cc.o", f"{n}a", f"{n}b") for n in range(10)]
    baseline = [job(f"{name}.o", name) for batch in tuned for name in batch.sources]
    baseline += [job(f"_deps/flatc/{n}.o", f"flatc{n}") for n in range(4)]
    kept, left_out = sample.strata(tuned, baseline, seed=1, seconds=2, guess=lambda job: 1)

    assert len(kept.tuned_sample) == 2
    sources = [
        [name for job in jobs for name in job.sources]
        for jobs in (kept.tuned_sample, kept.baseline_sample)
    ]
    assert sources[0] == sources[1]
    assert (
        sample.strata(tuned[::-1], baseline, 1, 2, lambda job: 1)[0].tuned_sample
        == kept.tuned_sample
    )

    seconds = {**dict.fromkeys(baseline, 6), **dict.fromkeys(tuned, 4)}
    assert sample.estimate(kept, seconds, {}) == (120, 40)
    assert sample.estimate(kept, seconds, {tuned[0].output: 14}) == (150, 50)
    assert sample.estimate(left_out, seconds, {}) == (24, 0)


def test_a_draw_of_our_own_files_says_nothing_of_those_that_both_builds_have():
    ours = [job(f"onnxruntime_providers/{n}.cc.o", f"jetson/{n}") for n in range(20)]
    both, baseline = job("onnxruntime_providers/both.cc.o", "both"), job("both.o", "both")
    seconds = dict.fromkeys([*ours, both, baseline], 5)
    parts = sample.strata([*ours, both], [baseline], seed=1, seconds=1, guess=lambda job: 1)
    assert [sample.estimate(part, seconds, {}) for part in parts] == [(5, 5), (0, 100)]
