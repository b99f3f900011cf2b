"""Tables in memory and Parquet files, read as columns."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.stats
import torch
from support import assert_same, gaussians, python

import fusegrad as fg

LONG = "a name of more than twelve bytes"


@pytest.fixture
def frame():
    columns = {"sender": ["a", LONG, "a", "ü"], "object": [7, 7, 8, 8], "counter": [1, 1, 2, 3]}
    return pd.DataFrame(columns | {"x": [1.0, 3.0, 5.0, 9.0], "var_x": [1.0, 1.0, 1.0, 3.0]})


def test_results_of_messages_keep_pandas_index_and_the_types_of_ids(frame):
    frame.index = pd.Index(["p", "q", "r", "s"])
    frame["sender"] = frame.sender.astype("category")
    frame.loc["r", "object"] = 7  # Which supersedes p
    got = fg.gradients(frame, cost="quadratic")
    assert got.index.tolist() == ["r", "q", "s"]
    assert (got.receiver.dtype, got.object.dtype) == (frame.sender.dtype, frame.object.dtype)
    assert frame.assign(gradient=got.grad_x).gradient.tolist()[1:] == [3, 5, 9]


def test_the_named_levels_of_an_index_are_columns(frame):
    for table in frame.set_index(["sender", "object"]), frame.set_index("object", drop=False):
        assert fg.fuse(table)[["object", "x"]].to_numpy().tolist() == [[7, 2], [8, 6]]


@pytest.mark.parametrize(
    ("ids", "numbers"),
    [
        (pa.string(), pa.float64()),
        (pa.large_string(), pa.float32()),
        (pa.string_view(), pa.int8()),
        (pa.dictionary(pa.int32(), pa.string()), pa.uint16()),
        (pa.string(), pa.string()),
    ],
)
def test_arrow_types_chunks_and_slices_give_the_same_messages(frame, ids, numbers):
    padded = pa.table(pd.concat([frame.iloc[:1], frame], ignore_index=True))
    chunks = [padded.slice(0, 3), padded.slice(3)]
    chunks = [own.set_column(0, "sender", pa.array(own["sender"].to_pylist(), ids)) for own in chunks]
    chunks = [own.set_column(3, "x", own["x"].cast(numbers)) for own in chunks]
    table = pa.concat_tables(chunks).slice(1)
    for own in table, table.combine_chunks(), table.to_reader():
        assert_same(fg.read_messages(own), fg.read_messages(frame))
    assert fg.fuse(table, by="sender", rule="average")["sender"].to_pylist() == ["a", LONG, "ü"]


def test_a_table_gives_the_messages_of_its_file_whatever_is_empty_in_it(rng, tmp_path):
    size = 400
    mean, cov = gaussians(rng, size, 2)
    frame = pd.DataFrame(
        {
            "Sender": rng.choice(["a", "b", " c "], size),
            "object": pd.array(rng.integers(0, 30, size), "Int64"),
            "counter": pd.array(rng.integers(-1, 9, size), "Int64"),
            "time": rng.uniform(0, 9, size),
            **{"x": mean[:, 0], "y": mean[:, 1], "var_x": cov[:, 0, 0], "std_y": cov[:, 1, 1]},
            **{"corr_x_y": rng.uniform(-1, 1, size), "pose_x": 1.0, "pose_y": 2.0, "pose_yaw": 0.5},
        }
    )
    frame = frame.mask(rng.random(frame.shape) < 0.03)
    frame.loc[rng.random(size) < 0.1, ["y", "std_y"]] = np.nan
    frame.loc[17] = np.nan
    frame.to_csv(tmp_path / "frame.csv", index=False)
    with pytest.warns(fg.SetAsideWarning):
        want = fg.read_messages(tmp_path / "frame.csv")
    assert np.isinf(want.cov[:, 1, 1]).any()
    for table in frame, pl.from_pandas(frame), pa.table(frame):
        with pytest.warns(fg.SetAsideWarning):
            got = fg.read_messages(table)
        assert [(own.line + 1, own.cause) for own in got.rejects] == [
            (own.line, own.cause) for own in want.rejects
        ]
        for name in vars(want).keys() - {"rejects"}:
            np.testing.assert_array_equal(getattr(got, name), getattr(want, name), name)


def test_a_row_that_cannot_be_read_keeps_its_place_and_gets_a_status(frame):
    frame.loc[1, "sender"], frame.loc[2, "x"] = None, np.nan
    with pytest.warns(fg.SetAsideWarning, match="frame:2: sender is empty"):
        got = fg.gradients(frame, cost="quadratic")
    assert got.status.tolist() == ["ok", "malformed", "malformed", "ok"]
    assert got.cost.isna().tolist() == [False, True, True, False]
    with pytest.warns(fg.SetAsideWarning):
        assert fg.fuse(frame)[["count", "set_aside"]].to_numpy().tolist() == [[1, 1], [1, 1]]


def test_dates_are_seconds_since_1970(frame):
    dates = pd.to_datetime([1_709_285_400_250, -1_500, 0, 86_400_000], unit="ms")
    for time in dates, dates.as_unit("ns").tz_localize("UTC").tz_convert("Asia/Tokyo"), dates.astype(str):
        for convert in pd.DataFrame, pl.from_pandas, pa.table:
            got = fg.read_messages(convert(frame.assign(time=time))).time
            assert got.tolist() == [1_709_285_400.25, -1.5, 0, 86_400]
    at = datetime.datetime(1970, 1, 1, 0, 0, 5, tzinfo=datetime.timezone.utc)
    fused = fg.fuse(frame.assign(time=[1, 2, 3, 9]), motion="random-walk", process_noise=1, at=at)
    assert fused[["time", "count"]].to_numpy().tolist() == [[5, 2], [5, 1]]


def test_a_column_of_another_type_is_passed_over_unless_it_is_needed(frame):
    table = pa.table(frame).append_column("remarks", pa.array([[1], [2], [], None]))
    assert fg.fuse(table)["x"].to_pylist() == [2, 6]
    table = table.set_column(3, "x", pa.array([decimal.Decimal(1)] * 4))
    with pytest.raises(fg.InputError, match='the column "x" holds neither numbers, text nor dates'):
        fg.fuse(table)
    with pytest.raises(fg.InputError, match=r'frame: the table has no column .*Its columns are "sender"'):
        fg.fuse(frame.drop(columns="var_x"))


def test_a_table_with_no_rows_gives_one_with_the_usual_columns(frame):
    for convert in pd.DataFrame, pl.from_pandas, pa.table:
        got = fg.fuse(convert(frame.iloc[:0]))
        assert (len(got), got.shape[1]) == (0, 6)


def test_parquet_is_read_beside_csv_and_its_faults_name_the_file(frame, tmp_path):
    pq.write_table(pa.table(frame.iloc[:2].drop(columns="sender")), tmp_path / "left.parquet")
    frame.iloc[2:].to_csv(tmp_path / "right.csv", index=False)
    got = fg.read_messages([tmp_path / "left.parquet", tmp_path / "right.csv"], keep="all")
    assert (got.sender_ids, got.mean.ravel().tolist()) == (["left", "a", "ü"], [1, 3, 5, 9])
    (tmp_path / "text.parquet").write_text("sender,object\n")
    (tmp_path / "left.parquet").rename(tmp_path / "left.csv")
    for name, words in (
        ("text.parquet", "Parquet"),
        ("none.parquet", "No such"),
        ("left.csv", "a Parquet file"),
    ):
        with pytest.raises(fg.InputError, match=f"{name}: .*{words}"):
            fg.read_messages(tmp_path / name)


def test_arrays_beside_a_table_mean_what_they_do_beside_its_messages(frame):
    frame["time"] = [0.0, 1.0, 2.0, 4.0]
    own = fg.read_messages(frame)
    by_sender = {"bias": [[1], [2], [3]], "delay": [0, 0.5, 0], "params": {"s": [1, 2, 4]}}
    preprocessing = {
        **by_sender,
        "correct": "x = x / s",
        "motion": "random-walk",
        "process_noise": [[1], [5]],
    }
    want = fg.fuse(
        own.mean, own.cov, own.object, sender=own.sender, time=own.time, names=["x"], **preprocessing
    )
    assert fg.fuse(frame, **preprocessing).x.tolist() == want.mean.ravel().tolist()
    assert fg.gradients(frame, cost="quadratic", target=([1], None)).grad_x.tolist() == [0, 2, 4, 8]
    assert fg.gradients(frame, cost="quadratic", target=(own.mean, None)).grad_x.tolist() == [0] * 4
    joint = fg.gradients(frame, cost="quadratic", target=([[2], [5]], None), through="information")
    assert joint.cost.tolist() == pytest.approx([0, 0, 0.5, 0.5])
    given = {"transition": np.eye(1), "noise": np.eye(1), "prior": ([0], [[9]])}
    want = fg.track(own.mean, own.cov, group=own.object, **given)
    assert fg.track(frame, **given).x.tolist() == want.mean.ravel().tolist()
    with pytest.raises(ValueError, match="give senders or bias, not both"):
        fg.fuse(frame, senders={"a": {"scale": [2]}}, bias=[1])
    with pytest.raises(TypeError, match="mask takes arrays"):
        fg.fuse(frame, mask=[True] * 4)
    with pytest.raises(TypeError, match="device is a setting of a Context"):
        fg.fuse(frame, device=1)


@pytest.fixture
def two():
    ids = {"sender": ["a", "b"], "object": ["p", "q"], "counter": 1, "time": [0.0, 1.0]}
    return pd.DataFrame(ids | {"x": [0.0, 50.0], "y": 0.0, "std_x": 1.0, "std_y": 1.0})


def test_association_uses_the_arrays_beside_a_table(two):
    pose, walk = [[50, 0, 0], [0, 0, 0]], {"motion": "random-walk", "process_noise": 1}
    assert fg.associate(two).group.tolist() == [0, 1]
    assert fg.associate(two, pose=pose).group.tolist() == [0, 0]
    assert fg.associate(two, at=np.array([1e4]), **walk).group.tolist() == [0, 0]
    assert fg.fuse(two, associate=0.999, pose=pose)[["count", "x"]].to_numpy().tolist() == [[2, 50]]
    # Only the first message is older than its scene.
    for noise, groups in ([[1e4], [0]], [0, 0]), ([[0], [1e4]], [0, 1]):
        assert fg.associate(two, motion="random-walk", process_noise=noise).group.tolist() == groups
    with pytest.raises(ValueError, match="takes no matrix"):
        fg.associate(two, matrix=np.eye(2))
    with pytest.raises(ValueError, match="give one target_mean for all"):
        fg.gradients(two, cost="nll", through="average", associate=0.999, target=(np.eye(2), None))


def test_an_array_beside_a_table_has_one_row_or_one_for_each(two):
    fused = fg.fuse(two, motion="random-walk", process_noise=1, at=np.array([2.0, 4.0]))
    assert fused[["time", "cov_x_x"]].to_numpy().ravel() == pytest.approx([2, 3, 4, 4])
    want = fg.gradients(two, cost="nll", target=([0, 1], np.eye(2))).cost.tolist()
    normal = torch.distributions.Normal(torch.tensor([0.0, 1.0]), torch.ones(2))
    for target in ([[0, 1]], [np.eye(2)]), scipy.stats.multivariate_normal([0, 1]), normal:
        assert fg.gradients(two, cost="nll", target=target, wrt="mean").cost.tolist() == want
    with pytest.raises(ValueError, match="target_mean has 3 rows, but there are 2 kept messages"):
        fg.gradients(pd.concat([two, two[:1]]), cost="nll", target=(np.zeros((3, 2)), None))


def test_innovation_on_a_table_takes_matrices_of_ones_own(frame):
    own, given = fg.read_messages(frame), {"cost": "innovation", "transition": [[1]], "noise": [[1]]}
    want = fg.gradients(own.mean, own.cov, group=own.object, **given)
    assert fg.gradients(frame, **given).cost.tolist() == want.cost.tolist()


def test_calibrate_and_match_take_tables_of_targets_and_senders(rng):
    objects = np.repeat(np.arange(40), 2)
    frame = pd.DataFrame({"sender": ["a", "b"] * 40, "object": objects, "var_x": 1e-4})
    frame["x"] = 10 * objects + rng.normal(0, 0.01, 80) + [0, 0.5] * 40
    survey = pd.DataFrame({"object": range(1, 40), "x": 10.0 * np.arange(1, 40)})
    with pytest.warns(fg.SetAsideWarning):
        found = fg.calibrate(frame, learn="bias", target=survey)
    assert found.bias.ravel() == pytest.approx([0, 0.5], abs=0.01)
    assert found.status[:3].tolist() == [fg.Status.NO_TARGET] * 2 + [fg.Status.OK]
    matched = fg.match(frame, target=survey, senders=pd.DataFrame({"sender": ["b"], "bias_x": [0.5]}))
    assert matched.target.tolist() == (objects - 1).tolist()


def test_pandas_needs_no_pyarrow():
    source = """if True:
        import sys
        sys.modules["pyarrow"] = None
        import fusegrad as fg, pandas as pd
        frame = pd.DataFrame({"sender": ["a", "b"], "object": "door", "x": [1, 3], "var_x": 1.0})
        print(fg.fuse(frame)[["object", "x", "status"]].to_numpy().tolist())
    """
    assert python(source).strip() == "[['door', 2.0, 'ok']]"
