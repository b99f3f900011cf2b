"""Long inputs, pipes and terminals."""

import os
import pty
import re
import select
import signal
import subprocess

import pytest

HEADER = "sender,object,counter,mean_0,cov_0_0\n"
PLANE = "sender,object,counter,mean_0,mean_1,var_0,var_1\nc,y,1,1,2,1,1\n"
ROWS = 120_000  # A few megabytes, which is several slices


def rows(count, keys=None):
    """Every tenth is malformed, and every other tenth has a negative variance."""
    variances = ["1", "oops", "1", "1", "-1", "1", "1", "1", "1", "1"]
    return "".join(f"robot,o{i % (keys or count)},{i},{i},{variances[i % 10]}\n" for i in range(count))


def test_streaming_gives_what_reading_first_gives(fusegrad, tmp_path):
    command = "gradients m.csv p.csv --cost quadratic --rejects r.csv"
    kept = fusegrad(command, m=HEADER + rows(ROWS), p=PLANE)
    rejects = sorted((tmp_path / "r.csv").read_text().splitlines())
    assert [row["grad_mean_0"] for row in kept.rows[:3]] == ["0", "2", "3"]
    assert (len(kept.rows), kept.rows[-1]["grad_mean_1"], len(rejects)) == (96_001, "2", 24_001)

    streamed = fusegrad(f"{command} --keep all")
    assert (streamed.out, streamed.err.splitlines()[-1]) == (kept.out, kept.err.splitlines()[-1])
    assert sorted((tmp_path / "r.csv").read_text().splitlines()) == rejects


def test_rows_come_in_input_order_on_any_threads(fusegrad):
    for threads in (1, 4):
        result = fusegrad(f"gradients m.csv --cost quadratic --threads {threads}", m=HEADER + rows(20_000))
        assert [int(row["counter"]) for row in result.rows] == [
            i for i in range(20_000) if i % 10 not in (1, 4)
        ]


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_line_ends_are_counted_once_across_blocks(fusegrad, ending):
    # Rows of 11 bytes put each of their bytes at the end of some block of 2^k.
    row = "a,x,1,1,1".ljust(11 - len(ending)) + ending
    result = fusegrad("fuse m.csv --rule average", m=HEADER + row * ROWS + "b,x,1,,1")
    assert f"m.csv:{ROWS + 2}: malformed" in result.err


def test_a_stream_that_outgrows_its_header_is_refused(fusegrad):
    command = "gradients m.csv - --cost quadratic --keep all --rejects r.csv"
    result = fusegrad(command, stdin=PLANE.encode(), m=HEADER + rows(ROWS))
    assert result.code == 1
    assert "-:2: d rises to 2 here" in result.err
    assert fusegrad(f"{command} --format jsonl", stdin=PLANE.encode()).objects[-1]["gradient"] == [1, 2]


@pytest.mark.parametrize(("keep", "keys"), [("all", None), ("newest", 1000)])
def test_memory_does_not_follow_the_rows(peak_memory, tmp_path, keep, keys):
    peaks = []
    for count in (200_000, 1_000_000):
        (tmp_path / "m.csv").write_text(HEADER + rows(count, keys))
        peaks.append(
            peak_memory(f"gradients m.csv --cost nll --keep {keep} -o /dev/null --rejects /dev/null")
        )
    assert peaks[1] - peaks[0] < 800_000 * 8  # Less than one number a row


def test_short_rows_of_a_large_dimension_stream_too(peak_memory, tmp_path):
    names = [f"{kind}_{i}" for kind in ("mean", "var") for i in range(128)]
    (tmp_path / "m.csv").write_text(f"object,{','.join(names)}\n" + f"x{',1' * 256}\n" * 2000)
    peak = peak_memory("gradients m.csv --cost trace --keep all --backend cpu -o /dev/null")
    assert peak < 2000 * 128 * 128 * 8 / 4  # A quarter of the covariances


def test_one_line_of_many_bad_items_is_not_held(peak_memory, tmp_path):
    (tmp_path / "m.csv").write_text("[" + "{}," * 500_000 + "{}]")
    assert (
        peak_memory("fuse m.csv --rule average --backend cpu -o /dev/null --rejects /dev/null")
        < 500_000 * 100
    )


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_draft(program, tmp_path, ending):
    command = [program, "gradients", "-", "--cost", "nll", "-o", "g.csv", "--rejects", "r.csv"]
    with subprocess.Popen(
        command, cwd=tmp_path, stdin=subprocess.PIPE, preexec_fn=lambda: signal.signal(ending, signal.SIG_DFL)
    ) as process:
        process.stdin.write((HEADER + rows(ROWS)).encode())  # More than a pipe holds, so it has started.
        process.stdin.flush()
        assert len(os.listdir(tmp_path)) == 2
        process.send_signal(ending)
        assert process.wait() == -ending
    assert os.listdir(tmp_path) == []


def test_a_closed_pipe_is_quiet_and_leaves_no_file(program, tmp_path):
    (tmp_path / "m.csv").write_text(HEADER + rows(ROWS))
    command = [program, "gradients", "m.csv", "--cost", "nll", "--rejects", "r.csv"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"receiver,")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", -signal.SIGPIPE)
    assert os.listdir(tmp_path) == ["m.csv"]


@pytest.mark.parametrize(
    ("script", "code", "words"),
    [
        ("$0 fuse - --rule average -o m.csv < m.csv", 2, "m.csv is an input"),
        ("$0 fuse m.csv --rule average >> m.csv", 2, "m.csv is an input"),
        ("ln -s m.csv link && $0 fuse m.csv --rule average -o link", 2, "m.csv is an input"),
        ("$0 fuse - - --rule average < m.csv", 2, "only once"),
        ("$0 info > /dev/full", 1, "No space left"),
        ("$0 fuse m.csv --rule average -o out.csv --rejects /dev/full", 1, "No space left"),
        ("ulimit -f 1 && $0 fuse m.csv --rule average -o out.csv", 1, "cannot write out.csv: File too large"),
    ],
)
def test_no_input_is_lost_and_no_partial_output_is_left(program, tmp_path, script, code, words):
    text = HEADER + rows(1000)
    (tmp_path / "m.csv").write_text(text)
    done = subprocess.run(["sh", "-c", script, program], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == code
    assert words in done.stderr
    assert (tmp_path / "m.csv").read_text() == text
    assert not list(tmp_path.glob("out*"))


def test_a_long_job_shows_progress_on_a_terminal(program):
    screen, terminal = pty.openpty()
    command = [program, "gradients", "-", "--cost", "nll", "-o", os.devnull]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=terminal) as process:
        process.stdin.write(HEADER.encode())
        for _ in range(200):
            process.stdin.write(b"robot,door,1,1,1\n" * 70_000)
            if select.select([screen], [], [], 0.3)[0]:
                break
    os.close(terminal)
    shown = b""
    while not shown.endswith(b"set aside\r\n"):
        shown += os.read(screen, 4096)
    os.close(screen)
    assert re.match(rb"(\r\x1b\[K(read|finished) \d+ rows[ (%)\d]*)+\r\x1b\[K\d+ rows read", shown)
