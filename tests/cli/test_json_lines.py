import json
import math
import re

import pytest

CSV = "sender,object,counter,mean_0,mean_1,var_0,var_1\na,007,7,1,2,1,4\nb,7,1,3,0,2,2\n"
FIRST = {
    "type": "info",
    "sender": "a",
    "object": "007",
    "counter": 7,
    "mean": [1, 2],
    "cov": [[1, 0], [0, 4]],
}
SECOND = FIRST | {"sender": "b", "object": "7", "counter": 1, "mean": [3, 0], "cov": [[2, 0], [0, 2]]}
COMMAND = "gradients m.csv --cost nll"  # The content shows the format, and the name does not matter.


def lines(*objects):
    return "".join(json.dumps(item) + "\n" for item in objects)


def without(item, *keys):
    return {key: value for key, value in item.items() if key not in keys}


VARIANTS = {
    "plain": lines(FIRST, SECOND),
    "byte-order mark, CRLF and blank lines": "\ufeff\r\n" + lines(FIRST, SECOND).replace("\n", "\r\n \r\n"),
    "comments": f"# run 5\n{lines(FIRST)}// next, b\n{lines(SECOND)}",
    "one array": json.dumps([FIRST, SECOND]),
    "no type, and other keys": lines(without(FIRST, "type") | {"extra": {"mean": [None, "]"]}}, SECOND),
    "numbers as text, and ids as numbers": lines(
        FIRST | {"counter": "7", "mean": ["1", "2.0"]}, SECOND | {"object": 7, "counter": 1.0}
    ),
    "a flat covariance": lines(FIRST | {"cov": [1, 0, 0, 4], "epoch": None}, SECOND),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_json_lines_read_like_csv(fusegrad, variant):
    clean = fusegrad(COMMAND, m=CSV)
    assert [row["grad_mean_1"] for row in clean.rows] == ["0.5", "0"]
    assert fusegrad(COMMAND, m=VARIANTS[variant]) == clean


def test_gradients_are_the_wire_formats_objects(fusegrad):
    newest = FIRST | {"sender": '=é\n"\\', "counter": 2**64 - 1, "epoch": 3}
    result = fusegrad("gradients - --cost quadratic --format jsonl", stdin=lines(newest).encode())
    assert result.objects == [
        without(newest, "mean", "cov")
        | {"type": "gradient", "receiver": newest["sender"], "channel": "quadratic", "mode": "probe"}
        | {"cost": 2.5, "gradient": [1, 2], "grad_cov": [[0, 0], [0, 0]]}
    ]


@pytest.mark.parametrize("by", ["object", "sender"])
def test_fused_lines_of_any_dimension_serve_as_targets(fusegrad, tmp_path, by):
    fusegrad(
        f"fuse m.csv --rule average --by {by} -o t.jsonl",
        m=lines(FIRST, SECOND | {"mean": [5], "cov": [[2]]}),
    )
    assert json.loads((tmp_path / "t.jsonl").read_text().splitlines()[1]) == {
        "type": "info",
        by: SECOND[by],
        "count": 1,
        "mean": [5],
        "cov": [[2]],
    }
    assert [row["cost"] for row in fusegrad("gradients m.csv --cost kl --target t.jsonl").rows] == ["0", "0"]


@pytest.mark.parametrize("infinity", ["Infinity", "1e999", '"inf"', "1e300"])
def test_an_unmeasured_axis_has_several_spellings(fusegrad, infinity):
    unmeasured = FIRST | {"sender": "c", "mean": [3, None], "cov": [[1, 0], [0, math.inf]]}
    text = lines(FIRST, unmeasured).replace("Infinity", infinity)
    (fused,) = fusegrad("fuse m.csv --rule information --format jsonl", m=text).objects
    assert (fused["count"], fused["mean"]) == (2, pytest.approx([2, 2], rel=1e-15))


def test_the_documented_lines_are_what_is_written(fusegrad, root):
    message, gradient, fused = re.findall(r'^\{"type".*\n', (root / "docs/files.md").read_text(), re.M)
    assert fusegrad("gradients m.csv --cost quadratic --format jsonl", m=message).out == gradient
    assert fusegrad("fuse m.csv --rule average --format jsonl").out == fused


def test_time_and_the_files_name_stand_in(fusegrad):
    bare = without(FIRST, "sender", "counter")
    text = lines(bare | {"time": "2024-03-01T09:00:01Z"}, bare | {"time": 1709283600, "mean": [9, 9]})
    (row,) = fusegrad("gradients robot1.csv --cost quadratic", robot1=text).rows
    assert (row["receiver"], row["grad_mean_0"]) == ("robot1", "1")


OTHER = FIRST | {"sender": "c"}
BAD_LINES = {
    "malformed: this is not one whole JSON object": lines(OTHER)[:-9],
    "malformed: this is not one whole": lines(OTHER).strip() * 2,
    "malformed: the JSON nests deeper than 16": '{"note":' + "[" * 1_000_000 + "]" * 1_000_000 + "}",
    "malformed: the key mean is there twice": lines(OTHER).replace('"cov"', '"mean":[0,0],"cov"'),
    'malformed: type is "gradient", not "info"': lines(FIRST | {"type": "gradient", "counter": 99}),
    "malformed: counter is empty": lines(without(OTHER, "counter")),
    "malformed: sender is empty": lines(without(OTHER, "sender")),
    'malformed: counter is "-1"': lines(OTHER | {"counter": -1}),
    "malformed: the key cov is missing": lines(without(OTHER, "cov")),
    "malformed: cov is not an array of 2 rows of 2": lines(OTHER | {"cov": [[1, 0, 0], [4]]}),
    "malformed: mean is not an array of 1 to 512": lines(OTHER | {"mean": [0] * 4_000_000}),
    "malformed: mean is not an array": lines(OTHER | {"mean": [1, ""]}),
    "not-finite": lines(OTHER | {"mean": [1, None]}),
}


@pytest.mark.parametrize("cause", BAD_LINES)
def test_a_bad_line_is_set_aside_alone(fusegrad, cause):
    result = fusegrad(COMMAND, memory=2**30, m=f"{lines(FIRST)}{BAD_LINES[cause].strip()}\n{lines(SECOND)}")
    assert (result.code, [row["receiver"] for row in result.rows]) == (3, ["a", "b"])
    assert f"m.csv:2: {cause}" in result.err
    assert "3 rows read: 2 answered, 0 superseded, 1 set aside" in result.err


def test_a_target_line_needs_an_object_or_a_sender(fusegrad):
    result = fusegrad(f"{COMMAND} --target t.csv", m=CSV, t=lines({"name": "7", "mean": [0, 0]}))
    assert (result.code, result.err) == (1, "fusegrad: t.csv:1: object is missing\n")
