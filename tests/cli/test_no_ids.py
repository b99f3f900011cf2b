"""`track --associate`, and the scores of identities."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment

FLAGS = "--associate 0.999 --process-noise 0.01 --initial-variance 25 --max-age 5"
DETECTIONS = "time,x,std_x\n0,0,0.1\n0,50,0.1\n1,1,0.1\n1,49,0.1\n1,200,0.1\n2,48,0.1\n2,2,0.1\n"


def test_unconfirmed_rows_are_set_aside_and_leave_the_exit_code_at_0(fusegrad, backend):
    result = fusegrad(f"track in.csv {FLAGS} --backend {backend}", **{"in": DETECTIONS})
    assert result.code == 0
    assert [(row["object"], round(float(row["x"]))) for row in result.rows] == [
        ("0", 0), ("0", 1), ("0", 2), ("1", 50), ("1", 49), ("1", 48),
    ]  # fmt: skip
    assert "7 rows read: 6 tracked, 0 superseded, 1 set aside (1 unconfirmed)" in result.err
    assert "in.csv:" not in result.err
    assert len(fusegrad(f"track in.csv {FLAGS} --confirm 1").rows) == 7


@pytest.mark.parametrize(
    "command", ["track", "gradients --cost innovation --motion constant-velocity --process-noise 1"]
)
def test_detections_of_several_objects_are_not_one_track(fusegrad, command):
    result = fusegrad(f"{command} in.csv", **{"in": DETECTIONS})
    assert (result.code, result.out) == (1, "")
    assert "in.csv:3: " in result.err
    assert "or track them with --associate" in result.err
    for flag in "--gate 0.999", "--outliers keep":
        assert fusegrad(f"{command} in.csv {flag}").code == 0


@pytest.mark.parametrize("flags", ["", "--motion constant-velocity"])
def test_detections_of_several_objects_are_not_calibrated_as_one(fusegrad, flags):
    result = fusegrad(f"calibrate in.csv {flags}", **{"in": DETECTIONS})
    assert (result.code, result.out) == (1, "")
    assert "in.csv:3: there is no column object" in result.err


def test_one_object_may_have_several_rows_of_one_time(fusegrad):
    rng = np.random.default_rng(0)
    time = np.repeat(np.arange(200), 2)
    pairs = pd.DataFrame({"time": time, "x": rng.normal(time), "std_x": 1})
    anchor = np.tile([0, 100], 200)
    for table in (
        pairs,
        pairs.assign(x=pairs.x + 50 * (rng.random(400) < 0.05)),
        pairs.assign(x=pairs.x - anchor, y=0, std_y=1, pose_x=anchor, pose_y=0, pose_yaw=0),
    ):
        assert fusegrad("track in.csv", **{"in": table.to_csv(index=False)}).code == 0


def test_each_detection_gets_its_gradient(fusegrad):
    result = fusegrad(
        f"gradients in.csv --cost innovation --motion constant-velocity {FLAGS}", **{"in": DETECTIONS}
    )
    assert (result.code, [row["counter"] for row in result.rows]) == (0, list("123467"))


@pytest.mark.parametrize("flag", ["--initial-variance", "--max-age"])
def test_a_flag_that_association_needs_is_named(fusegrad, flag):
    words = FLAGS.split()
    del words[words.index(flag) : words.index(flag) + 2]
    result = fusegrad(f"track in.csv {' '.join(words)}", **{"in": DETECTIONS})
    assert result.code in (1, 2)
    assert f"--associate needs {flag}" in result.err


def test_track_learns_the_process_noise_and_gradients_needs_one(fusegrad):
    flags = FLAGS.replace("--process-noise 0.01", "")
    result = fusegrad(f"track in.csv {flags}", **{"in": DETECTIONS})
    assert (result.code, [row["object"] for row in result.rows]) == (0, list("000111"))
    assert "--process-noise" in result.err
    result = fusegrad(f"gradients in.csv --cost innovation --motion constant-velocity {flags}")
    assert result.code in (1, 2)
    assert "needs --process-noise" in result.err


def test_a_crowd_past_the_limit_is_set_aside_at_once(fusegrad):
    rows = "".join(f"{time},{row / 1e4},1\n" for time in (0, 1) for row in range(2500))
    result = fusegrad(f"track in.csv {FLAGS} --max-tracks 100", **{"in": "time,x,std_x\n" + rows})
    assert result.code == 3
    assert "4800 over-limit" in result.err


@pytest.mark.parametrize("process_noise", ["--process-noise 0.01", ""])
def test_ships_keep_their_ids_better_than_under_a_plain_tracker(fusegrad, shared, process_noise):
    ships = pd.read_csv(shared / "data/solent_ais/messages.csv")
    flags = FLAGS.replace("--max-age 5", "--max-age 400").replace("--process-noise 0.01", process_noise)
    tracks = pd.DataFrame(
        fusegrad(f"track in.csv {flags}", **{"in": ships.drop(columns="object").to_csv(index=False)}).rows
    )
    together = pd.crosstab(
        tracks.object.to_numpy(), ships.object.to_numpy()[tracks.counter.astype(int) - 1]
    ).to_numpy()
    assert together[linear_sum_assignment(-together)].sum() / len(ships) > 0.78  # A plain tracker has 0.739.


def muddled_scene(seed):
    """Objects that wander close to each other, and results that miss some, add some, and change their ids."""
    rng = np.random.default_rng(seed)
    paths = np.cumsum(rng.normal(size=(30, 8, 2)), axis=0)
    truth = pd.DataFrame(paths.reshape(-1, 2), columns=["x", "y"])
    truth = truth.assign(time=np.repeat(range(30), 8), object=np.tile(range(8), 30))
    ids = np.arange(8) + 8 * np.cumsum(rng.random((30, 8)) < 0.08, axis=0)
    results = truth.assign(object=ids.ravel())
    results = pd.concat(
        [results.sample(frac=0.85, random_state=seed), results.sample(25, random_state=seed + 1)]
    )
    results.iloc[-25:, -1] = 1000 + np.arange(25)
    results[["x", "y"]] += rng.normal(0, 0.7, (len(results), 2))
    return results.assign(std_x=1, std_y=1), truth.drop(truth.sample(20, random_state=seed + 2).index)


@pytest.mark.parametrize("seed", range(5))
def test_the_scores_of_identities_are_those_of_motmetrics(fusegrad, seed):
    motmetrics = pytest.importorskip("motmetrics")
    results, truth = muddled_scene(seed)
    judge = motmetrics.MOTAccumulator(auto_id=True)
    for time in range(30):
        objects, found = truth[truth.time == time], results[results.time == time]
        squares = ((objects[["x", "y"]].to_numpy()[:, None] - found[["x", "y"]].to_numpy()) ** 2).sum(-1)
        judge.update(objects.object, found.object, np.where(squares <= 4, squares, np.nan))
    expected = motmetrics.metrics.create().compute(judge, metrics=["num_switches", "mota", "idf1"]).iloc[0]
    files = {"results": results.to_csv(index=False), "truth": truth.to_csv(index=False)}
    scores = pd.read_csv(
        io.StringIO(fusegrad("score results.csv --truth truth.csv --gospa 2 --scene time", **files).out)
    )
    assert expected.num_switches > 5
    assert scores[["switches", "mota", "idf1"]].iloc[-1].tolist() == pytest.approx(expected.tolist())


def test_tracks_need_no_scene_and_results_with_no_ids_get_no_such_scores(fusegrad):
    truth = "object,time,x\na,0,0\na,2,2\n"
    results = "object,time,x,std_x\n7,0,0,1\n7,1,1,1\n8,2,2,1\n"
    row = fusegrad("score results.csv --truth truth.csv --gospa 1", truth=truth, results=results).rows[-1]
    assert [float(row[name]) for name in ("missed", "switches", "mota", "idf1")] == pytest.approx(
        [0, 1, 2 / 3, 2 / 3]
    )
    row = fusegrad("score results.csv --truth truth.csv --gospa 1", results="time,x,std_x\n1,1,1\n").rows[-1]
    assert "mota" not in row


def scans_in_turn(seen):
    """Two senders take turns to scan three objects. `seen` says which objects are in the scan of a time."""
    rows = (f"{'ab'[t % 2]},{t},{50 * k + t},0.1\n" for t in range(12) for k in range(3) if seen(t, k))
    truth = (f"o{k},{t},{50 * k + t}\n" for t in range(12) for k in range(3))
    return {"m": "sender,time,x,std_x\n" + "".join(rows), "truth": "object,time,x\n" + "".join(truth)}


@pytest.mark.parametrize("scene", ["", "--scene time"])
@pytest.mark.parametrize("unseen", [None, (5, 1)])
def test_senders_that_take_turns_are_judged_at_their_own_times(fusegrad, scene, unseen):
    tracks = fusegrad(f"track m.csv {FLAGS}", **scans_in_turn(lambda *own: own != unseen)).out
    result = fusegrad(f"score tracks.csv --truth truth.csv --gospa 2 {scene}", tracks=tracks)
    missed = int(unseen is not None)
    assert [int(row["missed"]) for row in result.rows] == [0, missed, missed]
    assert float(result.rows[-1]["mota"]) == pytest.approx(1 - missed / 36)
    assert float(result.rows[-1]["gospa"]) == pytest.approx(missed * 2**0.5 / 12, abs=1e-3)
    assert (result.code, "--every" in result.err) == (0, bool(missed))


def test_tracks_that_seldom_share_a_time_need_every(fusegrad):
    files = scans_in_turn(lambda time, k: time % 3 == k)
    flags = FLAGS.replace("25", "4")
    tracks = fusegrad(f"track m.csv {flags}", **files).out
    result = fusegrad("score tracks.csv --truth truth.csv --gospa 2", tracks=tracks)
    assert (result.code, result.out, "make the tracks with --every" in result.err) == (1, "", True)
    tracks = fusegrad(f"track m.csv {flags} --every 1").out
    assert fusegrad("score tracks.csv --truth truth.csv --gospa 2", tracks=tracks).code == 0
