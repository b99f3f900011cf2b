"""Tracks of detections that have no ids."""

import pickle

import numpy as np
import pandas as pd
import pytest
from crossing import SETTINGS, crossing
from peer_trackers import StoneSoupTracker

import fusegrad as fg


def some(log, rows):
    return {name: values[rows] for name, values in log.items()}


def as_frame(log):
    columns = {"sender": log["sender"], "time": log["time"], "x": log["mean"][:, 0], "y": log["mean"][:, 1]}
    return pd.DataFrame(columns).assign(std_x=1.0, std_y=1.0)


def test_a_track_is_born_confirmed_and_ended():
    time = np.array([0, 1, 1, 2, 3, 9, 10, 11.0])
    mean = np.array([0, 1, 50, 2, 3, 9, 10, 11.0])[:, None]
    ok, young = fg.Status.OK, fg.Status.UNCONFIRMED
    whole = fg.track(mean, [[0.01]], time, **SETTINGS)
    assert whole.object.tolist() == [0, 0, 2, 0, 0, 5, 5, 5]
    assert whole.status.tolist() == [ok, ok, young, ok, ok, ok, ok, ok]
    assert fg.track(mean, [[0.01]], time, confirm=4, **SETTINGS).status[5:].tolist() == [young] * 3

    tracker = fg.Tracker(**SETTINGS)
    step = tracker.add(mean[:5], [[0.01]], time[:5])
    assert step.object.tolist() == [0, 0, 2, 0, 0]
    assert step.status.tolist() == [young, young, young, ok, ok]
    assert step.mean[:, 0] == pytest.approx([0, 1, 50, 2, 3], abs=0.01)
    assert tracker.at(4).object.tolist() == [0]
    assert tracker.at(7).object.tolist() == []


@pytest.mark.parametrize(("clutter", "senders"), [(3, 1), (60, 1), (20, 3)])
def test_the_process_noise_is_learnt_with_the_tracks(clutter, senders):
    log, _, _ = crossing(7, clutter=clutter, senders=senders)
    settings = SETTINGS | {"process_noise": None}
    found = fg.track(**log, names=["x", "y"], **settings)
    assert found.process_noise == pytest.approx([SETTINGS["process_noise"]], rel=0.5)
    again = fg.track(**log, **SETTINGS | {"process_noise": found.process_noise})
    assert np.array_equal(found.mean, again.mean, equal_nan=True)
    assert fg.track(as_frame(log), **settings).attrs["process_noise"] == pytest.approx(found.process_noise)


@pytest.mark.parametrize("senders", [1, 3])
def test_each_scan_gives_a_track_at_most_one_message_and_most_are_right(senders):
    log, objects, _ = crossing(1, senders=senders)
    found = fg.track(**log, **SETTINGS)
    used = pd.DataFrame(
        {"track": found.object, "object": objects, "time": log["time"], "sender": log["sender"]}
    )
    used = used[found.status == fg.Status.OK]
    assert not used.duplicated(["track", "time", "sender"]).any()
    assert (
        used[used.object >= 0].groupby("track").object.agg(lambda own: own.value_counts().max()).sum()
        > 0.85 * (objects >= 0).sum()
    )


@pytest.mark.parametrize(
    "more",
    [{}, {"drift": 0.3, "drift_time": 2}, {"motion": "constant-acceleration"}, {"gate": 0.95}],
    ids=["plain", "drift", "acceleration", "gate"],
)
@pytest.mark.parametrize("lag", [0, 2.5])
def test_live_and_batch_agree_for_any_split_and_any_order_within_the_lag(rng, lag, more):
    log, _, _ = crossing(2, senders=2, scans=25)
    log["time"] += 0.5 * log["sender"]
    keywords = SETTINGS | more | {"confirm": 1}
    arrived = some(log, np.argsort(log["time"] + rng.uniform(0, lag, len(log["time"])), kind="stable"))
    tracker = fg.Tracker(lag=lag, **keywords)
    count = len(log["time"])
    for call, rows in enumerate(
        np.split(np.arange(count), np.sort(rng.choice(range(1, count), count // 4, False)))
    ):
        step = tracker.add(**some(arrived, rows))
        whole = fg.track(**some(arrived, slice(rows[-1] + 1)), **keywords)
        assert step.status.tolist() == whole.status[rows].tolist()
        is_used = step.status == fg.Status.OK
        assert step.object[is_used].tolist() == whole.object[rows][is_used].tolist()
        np.testing.assert_allclose(step.mean, whole.mean[rows], rtol=1e-8, atol=1e-8)
        if call % 5 == 0:
            tracker = pickle.loads(pickle.dumps(tracker))
    in_order = fg.Tracker(**keywords)
    in_order.add(**log)
    now, expected = (own.at(25).mean for own in (tracker, in_order))
    np.testing.assert_allclose(np.sort(now, axis=0), np.sort(expected, axis=0), rtol=1e-8)


def test_messages_that_come_one_at_a_time_find_their_tracks_among_many(rng):
    objects = rng.integers(400, size=6000)
    time = np.cumsum(rng.exponential(1 / 400, len(objects)))
    mean = 300.0 * np.column_stack([objects // 20, objects % 20]) + rng.normal(size=(len(objects), 2))
    mean += rng.uniform(-6, 6, (400, 2))[objects] * time[:, None]
    found = fg.track(mean, np.eye(2), time, **SETTINGS | {"max_age": 20, "associate": 1 - 1e-7})
    assert len(set(zip(found.object, objects, strict=True))) == len(set(found.object)) == 400


@pytest.mark.parametrize(
    "more", [{}, {"smooth": True}, {"every": 2.0}], ids=["filtered", "smoothed", "every"]
)
def test_tables_and_arrays_give_the_tracks_that_their_ids_would(more):
    log, _, _ = crossing(3, senders=2)
    found = fg.track(**log, **SETTINGS, **more)
    table = fg.track(as_frame(log), **SETTINGS, **more)
    assert table.object.tolist() == found.object.tolist()
    np.testing.assert_allclose(table[["x", "y", "vx", "vy"]], found.mean, rtol=1e-12)

    labelled = fg.track(**log, **SETTINGS)
    rows = labelled.status == fg.Status.OK
    plain = {name: SETTINGS[name] for name in SETTINGS.keys() - {"associate"}}
    groups = np.unique(labelled.object[rows], return_inverse=True)[1]
    expected = fg.track(**some(log, rows), group=groups, **plain, **more)
    np.testing.assert_allclose(
        found.mean[slice(None) if "every" in more else rows], expected.mean, rtol=1e-12
    )


def test_the_gradients_of_innovation_go_back_to_each_detection(rng):
    log, _, _ = crossing(4)
    gradients = fg.gradients(cost="innovation", **log, **SETTINGS)
    direction = 1e-6 * rng.normal(size=log["mean"].shape)
    above, below = (
        fg.gradients(
            cost="innovation", **log | {"mean": log["mean"] + side * direction}, **SETTINGS
        ).cost.sum()
        for side in (1, -1)
    )
    assert (above - below) / 2 == pytest.approx((gradients.grad_mean * direction).sum(), rel=1e-5)
    is_young = gradients.status == fg.Status.UNCONFIRMED
    assert is_young.any()
    assert not gradients.grad_mean[is_young].any()
    table = fg.gradients(as_frame(log), cost="innovation", motion="constant-velocity", **SETTINGS)
    np.testing.assert_allclose(
        table[["grad_x", "grad_y"]][~is_young], gradients.grad_mean[~is_young], rtol=1e-9
    )


def test_a_detectors_noise_is_trained_through_its_tracks():
    torch = pytest.importorskip("torch")
    log, _, _ = crossing(5, clutter=1)
    log_variance = torch.tensor(1.5, dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.Adam([log_variance], lr=0.1)
    for _ in range(50):
        optimiser.zero_grad()
        cov = log_variance.exp() * torch.tensor(log["cov"])
        found = fg.torch.track(torch.tensor(log["mean"]), cov, log["time"], **SETTINGS)
        found.cost.sum().backward()
        optimiser.step()
    assert log_variance.exp().item() == pytest.approx(1, abs=0.25)
    assert (found.status == fg.Status.UNCONFIRMED).any()


def test_a_log_that_is_given_twice_counts_once():
    frame = as_frame(crossing(6)[0])
    once, twice = fg.track(frame, **SETTINGS), fg.track(pd.concat([frame, frame]), **SETTINGS)
    assert twice.x.tolist() == pytest.approx(once.x.tolist(), nan_ok=True)


def test_an_object_that_turns_out_of_its_gate_keeps_its_id_live_and_in_batch(rng):
    time = np.repeat(np.arange(16.0), 2)
    x = 4 * np.minimum(time, 14 - time)
    mean = np.column_stack([x, 500 * (np.arange(32) % 2)]) + rng.normal(0, 0.1, (32, 2))
    whole = fg.track(mean, 0.01 * np.eye(2), time, **SETTINGS)
    assert whole.object.tolist() == [0, 1] * 16
    assert whole.segment.tolist() == [0] * 16 + [1] * 16
    tracker = fg.Tracker(lag=3, **SETTINGS)
    for row in [0, 1, *(2 + np.argsort(time[2:] + rng.uniform(0, 3, 30)))]:
        tracker.add(mean[row], 0.01 * np.eye(2), time[row])
    now = tracker.at(15)
    assert now.object.tolist() == [0, 1]
    np.testing.assert_allclose(now.mean, whole.mean[-2:])


def scores_of(add, seed, clutter):
    """Scores the confirmed tracks after each scan."""
    log, _, truth = crossing(seed, clutter=clutter)
    ids, means = zip(
        *(add(time, log["mean"][log["time"] == time]) for time in range(len(truth))), strict=True
    )
    scenes, objects = np.indices(truth.shape[:2]).reshape(2, -1)
    mean = np.vstack(means)
    scores = fg.score(
        mean,
        np.tile(np.eye(2), (len(mean), 1, 1)),
        truth.reshape(-1, 2),
        gospa=5,
        scene=np.repeat(range(len(truth)), [*map(len, ids)]),
        truth_scene=scenes,
        object=np.concatenate([own.astype(str) for own in ids]),
        truth_object=objects,
    ).all
    return -scores.gospa, scores.mota, scores.idf1


def test_objects_that_cross_in_clutter_are_followed_at_least_as_well_as_by_stone_soup():
    pytest.importorskip("stonesoup")

    def our_tracker():
        tracker = fg.Tracker(**SETTINGS)

        def add(time, points):
            tracker.add(points, np.eye(2), time)
            return tracker.at(time).object, tracker.at(time).mean[:, :2]

        return add

    ours, theirs = (
        np.mean([scores_of(make(), seed, clutter=8) for seed in range(8)], axis=0)
        for make in (our_tracker, lambda: StoneSoupTracker(**SETTINGS).add)
    )
    assert (ours >= theirs).all()
    assert ours[2] > 0.8


def test_dask_finds_the_tracks_that_pandas_does():
    dd = pytest.importorskip("dask.dataframe")
    frame = as_frame(crossing(7)[0])
    found = fg.dask.track(dd.from_pandas(frame, npartitions=3), **SETTINGS).compute(scheduler="sync")
    expected = fg.track(frame, **SETTINGS)
    assert sorted(found.x.dropna()) == pytest.approx(sorted(expected.x.dropna()))
    assert found.object.nunique() == expected.object.nunique()
