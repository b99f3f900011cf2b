"""What users hold goes into a call as it is: a log that was read, dates, masks, and a calibration."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from support import assert_same

import fusegrad as fg

MOVING = {"motion": "constant-velocity", "process_noise": 0.01}
START = datetime.datetime(2024, 3, 1, 9, 30)
LOG = "sender,object,time,x,y,std_x,std_y\n" + "".join(f"gps,van,{t},0,{5 * t},0.1,0.1\n" for t in range(5))
POSED = "sender,object,x,y,std_x,std_y,pose_x,pose_y,pose_yaw\n" + "".join(
    f"{sender},{name},{x - at},0,1,1,{at},0,0\n"
    for name, true in (("door", 1), ("wall", 50))
    for sender, at, x in (("b", 100, true - 1), ("a", 200, true + 1))
)


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        (tmp_path / "m.csv").write_text(text)
        return fg.read_messages(tmp_path / "m.csv", **options)

    return read_text


@pytest.mark.parametrize(
    "time",
    [
        *(np.datetime64(START, unit) + np.arange(4) * np.timedelta64(1, "s") for unit in ("s", "ms", "ns")),
        np.arange(4) * np.timedelta64(1000, "ms"),
        [START + datetime.timedelta(seconds=k) for k in range(4)],
        [datetime.timedelta(seconds=k) for k in range(4)],
        pd.Series(pd.date_range(START, periods=4, freq="s", tz="Asia/Tokyo")),
    ],
)
def test_dates_are_times(time):
    states = fg.track(np.c_[[0.0, 2, 4, 6]], [[0.25]], time, max_age=datetime.timedelta(seconds=2), **MOVING)
    assert states.mean[-1, 1] == pytest.approx(2, abs=1e-3)
    halves = fg.track(np.c_[[0.0, 2, 4, 6]], [[[0.25]]] * 4, time, every=np.timedelta64(500, "ms"), **MOVING)
    assert np.diff(halves.time).tolist() == [0.5] * 6


def test_poses_and_the_time_of_a_fusion_take_dates():
    second = datetime.timedelta(seconds=1)
    poses = fg.Poses([0, 0], [START, START + 2 * second], [[0, 0, 0], [10, 0, 0]])
    given = {"names": ["x", "y"], "sender": [0], "time": [np.datetime64(START + second)], "poses": poses}
    fused = fg.fuse(
        [[1, 0]], np.eye(2), [0], at=START + 4 * second, motion="random-walk", process_noise=1, **given
    )
    assert (fused.mean[0, 0], fused.cov[0, 0, 0]) == (6, 4)


def test_a_mask_on_one_axis_leaves_the_others():
    mean = np.ma.masked_invalid([[0.0, 0.0], [2.0, np.nan], [np.nan, 4.0]])
    states = fg.track(mean, np.eye(2), np.arange(3.0), motion="random-walk", process_noise=1)
    assert states.mean[-1] == pytest.approx([4 / 3, 3])
    assert fg.fuse(mean, [[1, 0.5], [0.5, 1]], [0, 1, 1]).mean[1].tolist() == [2, 4]


def test_a_log_with_no_counters_is_read_whole(read):
    log = read(LOG)
    assert fg.track(log.mean, log.cov, log.time, **MOVING).mean[-1, 3] == pytest.approx(5, abs=0.01)
    assert fg.track(log, **MOVING).mean[-1, 3] == pytest.approx(5, abs=0.01)
    assert read(LOG, keep="newest").time.tolist() == [4]


def test_a_fusion_of_messages_counts_the_rows_that_the_command_would(read):
    log = read(LOG)
    for rule in "robust", "information":
        assert fg.fuse(log, rule=rule).mean.tolist() == [[0, 20]]
    assert fg.fuse(log).member_status.tolist() == [fg.Status.MASKED] * 4 + [0]
    assert fg.fuse(read(LOG, keep="all"), rule="information").count == 5
    twice = read(LOG + LOG.split("\n", 1)[1])
    assert fg.track(twice, **MOVING).cov[:5] == pytest.approx(fg.track(log, **MOVING).cov)

    moving = read("sender,object,time,x,vx,std_x,std_vx\na,o,0,0,2,0.1,0.01\nb,o,2,4,2,0.1,0.01\n")
    with pytest.raises(ValueError, match="motion"):
        fg.fuse(moving)
    assert fg.fuse(moving, **MOVING).mean[0, 0] == pytest.approx(4)


def test_a_negative_range_is_rejected(read):
    with pytest.warns(fg.SetAsideWarning, match="range is negative"):
        assert read("range,bearing,std_range,std_bearing\n-1,0,1,1\n2,0,1,1\n").mean.tolist() == [[2, 0]]


def test_a_log_that_was_cut_is_not_tracked(read):
    counted = "counter,time,x,std_x\n1,0,0,1\n2,1,5,1\n"
    with pytest.raises(ValueError, match="keep='all'"):
        fg.track(read(counted), **MOVING)
    assert len(fg.track(read(counted, keep="all"), **MOVING).mean) == 2


def test_detections_of_several_objects_are_not_one_track(read, tmp_path):
    detections = read("time,x,std_x\n" + "".join(f"{t},{t},1\n{t},50,1\n" for t in range(4)))
    for messages in detections, pd.read_csv(tmp_path / "m.csv"):
        with pytest.raises(ValueError, match="or track them with `associate`"):
            fg.track(messages, **MOVING)
        with pytest.raises(ValueError, match="For several objects"):
            fg.calibrate(messages)
        found = fg.track(messages, associate=0.999, max_age=5, initial_variance=9, **MOVING)
        assert len(set(found.object)) == 2


def test_the_units_of_a_log_hold_for_its_other_tables(read):
    text = "sender,time,range,bearing,std_range,std_bearing\na,1709285401000,10,45,0.1,1\n"
    with pytest.raises(fg.InputError, match="degrees"):
        read(text)
    with pytest.raises(fg.InputError, match="time_unit"):
        fg.track(read(text, degrees=True), **MOVING)
    poses = pd.DataFrame(
        {"time": [1709285400000, 1709285402000], "pose_x": [0, 8], "pose_y": 0, "pose_yaw": 45}
    )
    moved = fg.to_common(read(text, degrees=True, time_unit="ms"), poses=poses)
    assert moved.mean[0] == pytest.approx([4, 10])


def test_every_call_takes_messages_and_uses_their_poses(read):
    messages = read(POSED)
    fused = fg.fuse(messages)
    assert (fused.group_ids, fused.mean[:, 0].tolist()) == (["door", "wall"], pytest.approx([1, 50]))
    assert fg.to_common(messages).mean[:, 0].tolist() == [0, 2, 49, 51]
    survey = pd.DataFrame({"object": ["wall", "door"], "x": [50, 0], "y": 0})
    assert fg.gradients(messages, cost="quadratic", target=survey).cost.tolist() == [0, 2, 0.5, 0.5]
    through = fg.gradients(messages, cost="quadratic", target=survey, through="robust")
    assert through.cost == pytest.approx([0.5, 0.5, 0, 0])
    assert fg.gradients(messages, cost="disagreement").status.tolist() == [0] * 4
    assert fg.pull_back(
        messages, grad_mean=np.ones((2, 2)), grad_cov=np.zeros((2, 2, 2))
    ).grad_mean == pytest.approx(np.full((4, 2), 0.5))
    assert fg.associate(messages).group.tolist() == [0, 0, 1, 1]
    assert fg.match(messages, target=survey).target.tolist() == [1, 1, 0, 0]
    assert fg.score(messages, truth=[[1], [1], [50], [50]]).all.rmse == 1
    assert fg.consistency(messages).average.tolist() == pytest.approx([2, 2])
    assert fg.calibrate(messages, learn="bias", anchor="b").bias[1] == pytest.approx([2, 0], abs=1e-4)
    assert_same(
        fg.transform(messages, offset=[1, 1]), fg.transform(messages.mean, messages.cov, offset=[1, 1])
    )
    with pytest.raises(ValueError, match="to_common"):
        fg.pairwise(messages, [[0, 0]], "quadratic")
    assert fg.pairwise(read(LOG), [[0, 0]], "quadratic").cost[1, 0] == 12.5


def test_pytorch_takes_messages(read):
    pytest.importorskip("torch")
    assert fg.torch.fuse(read(POSED)).mean[:, 0].tolist() == pytest.approx([1, 50])
    assert fg.torch.cost(read(POSED), cost="quadratic").tolist() == [0, 2, 49**2 / 2, 51**2 / 2]
    assert fg.torch.track(read(LOG), **MOVING).mean[-1, 3].item() == pytest.approx(5, abs=0.01)


def test_a_calibration_goes_by_its_senders_names(read):
    found = fg.calibrate(
        np.c_[[0, 2, 1, 3]], [[[1]]] * 4, ["a", "b", "a", "b"], [0, 0, 1, 1], learn="bias", anchor="a"
    )
    text = "sender,object,mean_0,var_0\nb,one,5,1\na,two,5,1\n"
    messages, right = read(text), pytest.approx([3, 5], abs=1e-4)
    arrays = messages.mean, messages.cov, messages.object
    assert fg.fuse(*arrays, sender=["b", "a"], **found.keywords).mean[:, 0] == right
    assert fg.fuse(messages, **found.keywords).mean[:, 0] == right
    assert found.apply(messages).mean[:, 0] == right
    assert fg.fuse(messages.to_frame(), **found.keywords)["mean_0"].tolist() == right
    with pytest.raises(ValueError, match="'c', which is not among"):
        fg.fuse(*arrays, sender=["b", "c"], **found.keywords)

    del found.keywords["sender_ids"]  # As release 0.2 stored it
    assert fg.fuse(messages, **pickle.loads(pickle.dumps(found)).keywords).mean[:, 0] == right


def test_a_column_of_lists_that_means_nothing_is_passed_over():
    frame = pd.DataFrame({"object": ["o", "p"], "x": [1, 2], "std_x": 1, "tags": [["a"], ["b"]]})
    assert fg.fuse(frame)["x"].tolist() == [1, 2]
