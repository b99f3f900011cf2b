"""Files in formats that the command neither reads nor writes."""

import bz2
import gzip
import lzma
import subprocess

import pytest

TEXT = b"sender,object,mean_0,var_0\na,door,1,1\n"


def fuse(program, folder, *words):
    arguments = [program, "fuse", "--rule", "average", *words]
    return subprocess.run(arguments, cwd=folder, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"PAR1\x15\x04\x15\x10", "a Parquet file"),
        (b"ARROW1\0\0", "an Arrow file"),
        (gzip.compress(TEXT), "compressed with gzip"),
        (bz2.compress(TEXT, 1), "compressed with bzip2"),
        (lzma.compress(TEXT), "compressed with xz"),
        (b"\x28\xb5\x2f\xfd" + TEXT, "compressed with zstd"),
        (b"PK\x03\x04" + TEXT, "a zip archive"),
    ],
    ids=lambda own: own if isinstance(own, str) else "",
)
def test_an_input_is_named_for_what_it_is(program, tmp_path, content, words):
    (tmp_path / "text.csv").write_bytes(TEXT)
    (tmp_path / "other.csv").write_bytes(content)
    for arguments in ["other.csv"], ["text.csv", "--senders", "other.csv"]:
        done = fuse(program, tmp_path, *arguments)
        assert (done.returncode, f"other.csv: this is {words}" in done.stderr) == (1, True), done.stderr


def test_a_header_that_starts_like_a_signature_is_still_a_header(program, tmp_path):
    (tmp_path / "text.csv").write_text("PAR1,object,mean_0,var_0\n5,door,1,1\n")
    assert fuse(program, tmp_path, "text.csv").stdout.splitlines()[1] == "door,1,1,1"


@pytest.mark.parametrize("flag", ["-o", "--rejects"])
@pytest.mark.parametrize(("name", "words"), [("map.Parquet", "Parquet"), ("map.csv.gz", "gzip")])
def test_text_is_not_written_under_the_name_of_another_format(program, tmp_path, flag, name, words):
    (tmp_path / "text.csv").write_bytes(TEXT)
    done = fuse(program, tmp_path, "text.csv", flag, name)
    assert (done.returncode, f"{name} is a name for {words}" in done.stderr) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["text.csv"]
