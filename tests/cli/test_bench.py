"""`fusegrad bench`. No test here depends on how fast the machine is."""

import json

import pytest

SMALL = "bench --threads 1 --job kl --dim 2 --items 16"


def rows(result):
    return [line.split() for line in result.out.splitlines()[3:]]


def test_it_times_each_job_at_each_size(fusegrad):
    table = rows(fusegrad("bench --job through,kl --dim 2,5 --items 12 --group-size 3 --precision f32"))
    assert [row[:5] for row in table] == [
        [job, dim, "12", group, "f32"] for job, group in (("through", "3"), ("kl", "-")) for dim in "25"
    ]
    assert all(float(row[5]) > 0 and row[-1].endswith("%") for row in table)


def test_every_job_in_its_help_runs(fusegrad):
    listed = fusegrad("bench --help").out.split("Jobs:\n")[1].split("\n\n")[0]
    table = rows(fusegrad("bench --job all --dim 3 --items 16 --shuffled"))
    assert [row[0] for row in table] == [line.split()[0] for line in listed.splitlines()]


def test_its_json_has_the_repetitions_and_their_median(fusegrad):
    entries = json.loads(fusegrad(f"{SMALL} --format json").out)["benchmarks"]
    times = sorted(entry["real_time"] for entry in entries if entry["run_type"] == "iteration")
    (median,) = (entry for entry in entries if entry.get("aggregate_name") == "median")
    assert (median["name"], median["time_unit"]) == ("kl/dim:2/items:16/f64_median", "ns")
    assert median["repetitions"] == len(times) >= 5
    assert times[(len(times) - 1) // 2] <= median["real_time"] <= times[len(times) // 2]


def save(path, seconds, name="kl/dim:2/items:16/f64"):
    entries = [{"name": name, "run_type": "iteration", "real_time": own, "time_unit": "s"} for own in seconds]
    path.write_text(json.dumps({"benchmarks": entries}))
    return path


@pytest.mark.parametrize(
    ("seconds", "verdict"),
    [([1e3] * 3, "times as fast"), ([1e-15] * 3, "times as slow"), ([1e-15, 1e-6, 1e9], "within the noise")],
)
def test_compare_runs_the_files_jobs_and_says_what_changed(fusegrad, tmp_path, seconds, verdict):
    (row,) = rows(fusegrad(f"bench --compare {save(tmp_path / 'before.json', seconds)}"))
    assert row[:3] == ["kl", "2", "16"]
    assert " ".join(row).endswith(verdict)


def test_compare_reads_what_it_wrote_and_marks_a_job_that_is_new(fusegrad, tmp_path):
    before = tmp_path / "before.json"
    before.write_text(fusegrad(f"{SMALL} --format json").out)
    old, new = (" ".join(row) for row in rows(fusegrad(f"{SMALL},32 --compare {before}")))
    assert "not in the file" in new
    assert "not in the file" not in old


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--job fastest", "there is no job named 'fastest'; choose from through, kl"),
        ("--dim 2.5", "--dim takes whole numbers"),
        ("--dim 513", "--dim is at most 512"),
        ("--job innovation --dim 17", "takes d from 1 to 16"),
        ("--dim 32 --items 1e6", "at most 262144 items"),
    ],
)
def test_a_size_that_cannot_be_is_refused_at_once(fusegrad, flags, words):
    done = fusegrad(f"bench {flags}")
    assert (done.code, done.out) == (2, "")
    assert words in done.err


def test_a_file_of_other_timings_is_refused_with_its_name(fusegrad, tmp_path):
    def error_for(path):
        done = fusegrad(f"bench --compare {path}")
        assert (done.code, done.out) == (1, "")
        assert "before.json" in done.err
        return done.err

    path = tmp_path / "before.json"
    assert "no timings from" in error_for(path)
    for text, words in ("job,time", "no timings from"), ("{}", "no list of benchmarks"):
        path.write_text(text)
        assert words in error_for(path)
    assert "BM_copy: this command has no" in error_for(save(path, [1], "BM_copy"))
    assert "benchmark 2: its real_time" in error_for(save(path, [1, 0]))
