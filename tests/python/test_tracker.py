"""The live tracker gives what `track` gives, however its messages are split, ordered, saved and loaded."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

import fusegrad as fg

LAG = 1.5
ANCHORS = np.array([[0, 0, 0], [60, 0, 0], [0, 60, 0]], float)
SPACE = ["x", "y", "z", "roll", "pitch", "yaw"]

#: Each has the messages' axes, and the keywords.
CASES = {
    "constant velocity": (2, {}),
    "in space": (3, {"max_age": 4}),
    "one axis": (1, {"motion": "random-walk"}),
    "acceleration": (2, {"motion": "constant-acceleration"}),
    "a gate": (2, {"gate": 0.99, "initial_variance": 10}),
    "textbook": (2, {"outliers": "keep"}),
    "a turn": (2, {"motion": "constant-turn", "names": ["x", "y"]}),
    "a heading": (3, {"names": ["x", "y", "yaw"]}),
    "an orientation": (6, {"names": SPACE}),
    "drift": (2, {"drift": [0.5, 0, 0.9], "drift_time": [3, 0, 10], "max_age": 4}),
    "one drift for all": (2, {"drift": 0.5, "drift_time": 3}),
    "senders": (
        2,
        {"names": ["x", "y"], "bias": ANCHORS[:, :2] / 100, "delay": [0, 0.1, -0.1], "scale": [2, 3]},
    ),
    "a prior": (2, {"prior": (np.zeros(4), 400 * np.eye(4))}),
    "a prior with a time": (2, {"prior": (np.zeros(4), 400 * np.eye(4), -1)}),
    "a matrix": (2, {"matrix": [[1, 1, 0, 0], [0, 2, 0, 0]]}),
    "ranges": (
        1,
        {"names": ["range"], "state": ["x", "y"], "measure": "range = sqrt(x^2 + y^2)", "mount": ANCHORS},
    ),
}


@pytest.fixture
def faults_are_expected():
    warnings.simplefilter("ignore", fg.SetAsideWarning)


def log_of(rng, dim, keywords, count=240, objects=3):
    """Objects that drift, jump and fall silent, seen by three senders who sometimes misread."""
    time = np.cumsum(rng.exponential(0.1, count)) + 6 * (np.arange(count) > 0.7 * count)
    group, sender = rng.integers(objects, size=count), rng.integers(3, size=count)
    path = 20 + rng.normal(size=(objects, 6))[group] + 0.2 * time[:, None]
    path[:, :2] += 15 * ((np.arange(count) > count / 3) & (group == 0))[:, None]
    if "measure" in keywords:
        path = np.linalg.norm(path[:, :2] - ANCHORS[sender, :2], axis=1, keepdims=True)
    path[:, 2 + (dim == 6) :] /= 30
    mean = path[:, :dim] + 0.1 * rng.normal(size=(count, dim))
    mean[rng.random(count) < 0.05, 0] += 8
    cov = np.tile(0.01 * np.eye(dim), (count, 1, 1))
    cov[rng.random(count) < 0.03] *= -1
    return {"mean": mean, "cov": cov, "time": time, "object": group, "sender": sender}


def some(log, rows):
    return {name: values[rows] for name, values in log.items()}


def splits(rng, rows):
    return np.split(rows, np.sort(rng.integers(len(rows), size=len(rows) // 3)))


def late_order(rng, log):
    return np.argsort(log["time"] + rng.uniform(0, LAG - 0.25, len(log["time"])))


def tracked(log, **keywords):
    return fg.track(log["mean"], log["cov"], log["time"], log["object"], sender=log["sender"], **keywords)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-8)


@pytest.mark.usefixtures("faults_are_expected")
@pytest.mark.parametrize("is_late", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_after_any_call_the_newest_states_are_those_that_track_ends_on(rng, case, is_late):
    dim, keywords = CASES[case]
    keywords = keywords | {"process_noise": 0.01}
    log = log_of(rng, dim, keywords)
    time = log["time"] - np.array(keywords.get("delay", [0, 0, 0]))[log["sender"]]
    tracker = fg.Tracker(lag=LAG * is_late, **keywords)
    heard, compared = np.empty(0, int), 0
    for rows in splits(rng, late_order(rng, log) if is_late else np.argsort(time)):
        step = tracker.add(**some(log, rows))
        heard = np.append(heard, rows)
        if len(rows) == 0:
            continue
        whole = tracked(some(log, heard), **keywords)
        new = slice(len(heard) - len(rows), None)
        assert step.status.tolist() == whole.status[new].tolist()
        assert_close(step.mean, whole.mean[new])
        assert_close(step.cov, whole.cov[new])
        assert_close(step.cost, whole.cost[new])
        compared += (step.status == fg.Status.OK).sum()
    assert compared > 150


@pytest.mark.usefixtures("faults_are_expected")
@pytest.mark.parametrize("case", [case for case in CASES if case not in ("a turn", "ranges")])
def test_a_messages_gradients_are_those_of_its_own_cost(rng, case):
    dim, keywords = CASES[case]
    keywords = keywords | {"process_noise": 0.01}
    log = log_of(rng, dim, keywords, count=60, objects=1)
    log["time"] += np.array(keywords.get("delay", [0, 0, 0]))[log["sender"]]
    tracker = fg.Tracker(**keywords)
    for row in range(60):
        step = tracker.add(**some(log, row))
        so_far = some(log, slice(row + 1))
        weights = np.arange(row + 1) == row
        whole = tracked(so_far, **keywords, grad_cost=1.0 * weights, wrt=["mean", "cov", "time"])
        for name in "grad_mean", "grad_cov", "grad_time":
            assert_close(getattr(step, name), getattr(whole, name)[-1])


@pytest.mark.usefixtures("faults_are_expected")
@pytest.mark.parametrize("case", CASES)
def test_a_saved_tracker_goes_on_bit_for_bit(rng, tmp_path, case):
    dim, keywords = CASES[case]
    log = log_of(rng, dim, keywords)
    tracker = fg.Tracker(lag=LAG, process_noise=0.01, **keywords)
    copy = fg.Tracker(lag=LAG, process_noise=0.01, **keywords)
    for call, rows in enumerate(np.array_split(late_order(rng, log), 40)):
        ours, theirs = (own.add(**some(log, rows)) for own in (tracker, copy))
        for name in "object", "status", "mean", "cov", "cost", "grad_mean", "grad_cov", "grad_time":
            assert getattr(ours, name).tobytes() == getattr(theirs, name).tobytes()
        copy.save(tmp_path / "tracks")
        copy = fg.Tracker.load(tmp_path / "tracks") if call % 2 else pickle.loads(pickle.dumps(copy))
    assert [*tmp_path.iterdir()] == [tmp_path / "tracks"]
    now = log["time"].max()
    assert tracker.at(now).mean.tobytes() == copy.at(now).mean.tobytes()
    assert tracker.stats == copy.stats


@pytest.mark.usefixtures("faults_are_expected")
@pytest.mark.parametrize("case", [case for case in CASES if case != "a gate"])
def test_a_prediction_is_what_track_gives_for_a_message_that_measures_nothing(rng, case):
    dim, keywords = CASES[case]
    keywords = keywords | {"process_noise": 0.01}
    log = log_of(rng, dim, keywords)
    tracker = fg.Tracker(**keywords)
    tracker.add(**log)
    later = log["time"].max() + 0.5
    now = tracker.at(later)
    blank = {"mean": np.zeros((3, dim)), "cov": np.tile(np.diag([np.inf] * dim), (3, 1, 1))}
    blank |= {"time": np.full(3, later), "object": now.object, "sender": np.zeros(3, int)}
    whole = tracked({name: np.concatenate([log[name], blank[name]]) for name in log}, **keywords)
    assert now.names == whole.names
    assert_close(now.mean, whole.mean[-3:])
    assert_close(now.cov, whole.cov[-3:])


def test_more_senders_drift_than_the_state_has_room_for(rng):
    keywords = {"process_noise": 0.01, "drift": 0.6, "drift_time": 2, "max_age": 5}
    log = log_of(rng, 3, keywords, objects=1) | {"sender": rng.integers(14, size=240)}
    log["cov"] = abs(log["cov"])
    tracker = fg.Tracker(**keywords)
    for row in range(240):
        step = tracker.add(**some(log, row))
        if row % 20 == 19:
            assert_close(step.mean, tracked(some(log, slice(row + 1)), **keywords).mean[-1])


def test_a_message_from_before_the_lag_expires_and_changes_nothing():
    tracker = fg.Tracker(process_noise=1, lag=2)
    tracker.add([[0], [10], [20]], [[1]], [0, 10, 20], "cart")
    before = tracker.at(20)
    assert tracker.add([99], [[1]], 17.9, "cart").status == fg.Status.EXPIRED
    assert tracker.at(20).mean.tolist() == before.mean.tolist()
    assert tracker.add([18], [[1]], 18, "cart").status == fg.Status.OK
    assert tracker.add([5], [[1]], 3, "another").status == fg.Status.OK
    assert tracker.stats == {"messages": 6, "expired": 1, "over_limit": 0, "tracks": 2}
    assert tracker.at(4).status.tolist() == [fg.Status.EXPIRED, fg.Status.OK]


@pytest.mark.parametrize("associate", [None, 0.999])
def test_a_faulty_message_from_the_future_makes_no_other_late(associate):
    tracker = fg.Tracker(process_noise=1, max_age=5, initial_variance=4, associate=associate)
    tracker.add([[0], [1], [2]], [[1]], [0, 1, 2])
    with pytest.warns(fg.SetAsideWarning, match="negative-variance"):
        tracker.add([3], [[-1]], 1e9)
    assert tracker.add([3], [[1]], 3).status == fg.Status.OK
    assert tracker.stats["tracks"] == 1


@pytest.mark.parametrize("associate", [None, 0.999])
def test_memory_follows_the_live_tracks_and_the_lag(associate):
    tracker = fg.Tracker(process_noise=0.01, lag=2, max_age=3, initial_variance=1, associate=associate)
    sizes = []
    for time in range(600):
        objects = np.append(np.arange(10) + 10 * (time // 5) + 1, 0)  # All but one live for five seconds.
        tracker.add(np.column_stack([100 * objects, objects]), np.eye(2), time, objects)
        sizes.append(len(pickle.dumps(tracker)))
    assert max(sizes[500:]) < 1.2 * max(sizes[:100])
    assert len(tracker.at(599).object) == 11
    assert len(tracker.at(603).object) == 0


@pytest.mark.parametrize("associate", [None, 0.999])
def test_past_the_limit_new_tracks_are_refused_and_counted_until_some_have_ended(associate):
    tracker = fg.Tracker(process_noise=0.01, max_age=3, initial_variance=1, max_tracks=2, associate=associate)
    with pytest.warns(fg.SetAsideWarning, match="1 over-limit"):
        step = tracker.add([[0], [100], [200]], [[1]], 0, ["a", "b", "c"])
    assert step.status[2] == fg.Status.OVER_LIMIT
    assert tracker.add([0], [[1]], 1, "a").status != fg.Status.OVER_LIMIT
    assert tracker.add([200], [[1]], 3.5, "c").status != fg.Status.OVER_LIMIT
    assert tracker.stats == {"messages": 5, "expired": 0, "over_limit": 1, "tracks": 2}


def test_tables_share_one_origin_and_their_repeats_count_once(tmp_path):
    time = np.arange(12.0)
    fixes = pd.DataFrame(
        {"sender": "gnss", "object": "bus", "time": time, "lat": 50 + time / 1e4, "lon": 8.0}
    )
    tracker = fg.Tracker(process_noise=0.1, std=2)
    assert tracker.add(fixes[:6]).names == ["x", "y", "vx", "vy"]
    tracker.save(tmp_path / "tracks")
    step = fg.Tracker.load(tmp_path / "tracks").add(fixes[5:])
    assert step.status.tolist() == [fg.Status.SUPERSEDED] + [fg.Status.OK] * 6
    assert step.object.tolist() == ["bus"] * 7
    assert_close(step.mean[-1], fg.track(fixes, process_noise=0.1, std=2)[step.names].iloc[-1])
    with pytest.raises(ValueError, match=r"have the axes \['z'\]"):
        tracker.add(fixes.rename(columns={"lat": "z"}).drop(columns="lon"))


def test_sightings_come_through_tables_of_poses_and_senders_in_degrees(rng, tmp_path):
    time = np.arange(20.0)
    poses = pd.DataFrame({"sender": "car", "time": time, "x": time, "y": 0.0, "yaw": 3 * time})
    senders = pd.DataFrame({"sender": ["car"], "bias_range": 0.5, "delay": 0.25})
    seen = pd.DataFrame({"sender": "car", "object": "sign", "time": time[1:], "range": 30 - time[1:]})
    seen = seen.assign(bearing=20 + rng.normal(size=19), std_range=0.5, std_bearing=2.0)
    keywords = {"poses": poses, "senders": senders, "degrees": True, "process_noise": 0.1}
    tracker = fg.Tracker(**keywords)
    tracker.add(seen[:9])
    tracker.save(tmp_path / "tracks")
    step = fg.Tracker.load(tmp_path / "tracks", **keywords).add(seen[9:])
    assert_close(step.mean[-1], fg.track(seen, **keywords)[step.names].iloc[-1])
    gradients = fg.gradients(seen, cost="innovation", motion="constant-velocity", **keywords).iloc[-1]
    assert_close(step.grad_mean[-1], gradients[["grad_range", "grad_bearing"]].astype(float))
    assert_close(step.grad_time[-1], gradients.grad_time)


def test_a_file_that_is_damaged_or_of_other_settings_is_refused_with_its_cause(tmp_path):
    path = tmp_path / "tracks"
    tracker = fg.Tracker(process_noise=1, lag=1)
    tracker.add([[0, 0], [1, 1]], np.eye(2), [0, 1])
    tracker.save(path)
    whole = path.read_bytes()
    assert fg.Tracker.load(path, process_noise=1, lag=1).stats["messages"] == 2
    with pytest.raises(fg.InputError, match="tracks: it was made under other settings: `lag` differs"):
        fg.Tracker.load(path, process_noise=1, lag=2)
    damaged = {
        "it is empty": b"",
        "it is not a tracker's file": b"sender,object\n",
        "it has the version 2": whole[:8] + b"\2" + whole[9:],
        "it ends too soon": whole[:-1],
        "something follows its end": whole + b"\n",
    }
    for cause, content in damaged.items():
        path.write_bytes(content)
        with pytest.raises(fg.InputError, match=cause):
            fg.Tracker.load(path)
    for at in range(12, len(whole), 7):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        with pytest.raises(fg.InputError, match="its checksum is wrong"):
            fg.Tracker.load(path)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        fg.Tracker.load(tmp_path / "nowhere")


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({}, "needs `process_noise`"),
        ({"process_noise": 1, "lag": -1}, "`lag` must be"),
        ({"process_noise": 1, "associate": 0.99, "max_age": 1}, "needs `initial_variance`"),
        ({"process_noise": 1, "associate": 0.99, "initial_variance": 1}, "needs `max_age`"),
        ({"process_noise": 1, "confirm": 2}, "`confirm` requires `associate`"),
        ({"process_noise": 1, "smooth": True}, "no keyword 'smooth'"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_once(keywords, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        fg.Tracker(**keywords)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_a_prior_with_a_time_continues_a_track(rng, backend):
    time, mean, cov = np.arange(10.0), rng.normal(size=(10, 2)), np.eye(2)
    keywords = {"process_noise": 0.5, "backend": backend}
    whole = fg.track(mean, cov, time, **keywords)
    rest = fg.track(mean[4:], cov, time[4:], prior=(whole.mean[4], whole.cov[4], 4.5), **keywords)
    assert rest.status[0] == fg.Status.EXPIRED
    rest = fg.track(mean[5:], cov, time[5:], prior=(whole.mean[4], whole.cov[4], 4), **keywords)
    assert_close(rest.mean, whole.mean[5:])
    assert_close(rest.cost, whole.cost[5:])
    assert rest.segment.tolist() == [0] * 5
