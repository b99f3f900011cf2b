"""Exports of ROS poses, as each tool writes them."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

VARIANCES = [0.04, 0.09, 0.01, 0.001, 0.001, 0.02]


def message(pose=(1, 2, 3, 0, 0, 0.5), time=4, seq=17, frame="map", child=None, **more):
    """Returns a message's fields in order. With a child frame it is Odometry."""
    quaternion = more.get("quaternion", Rotation.from_euler("xyz", pose[3:]).as_quat())
    fields = {"header.seq": seq, "header.stamp": time, "header.frame_id": frame}
    fields |= {"child_frame_id": child} if child is not None else {}
    fields |= {f"pose.pose.position.{axis}": value for axis, value in zip("xyz", pose, strict=False)}
    fields |= {f"pose.pose.orientation.{axis}": value for axis, value in zip("xyzw", quaternion, strict=True)}
    fields["pose.covariance"] = np.array(more.get("cov", np.diag(more.get("variances", VARIANCES))), float)
    if child is not None:
        names = [f"twist.twist.{part}.{axis}" for part in ("linear", "angular") for axis in "xyz"]
        fields |= dict(zip(names, more.get("twist", [0] * 6), strict=True))
        fields["twist.covariance"] = np.diag(more.get("twist_variances", [1.0, 2, 3, 4, 5, 6]))
    return fields


def cells(tool, fields):
    """The columns and the cells of one row."""
    time = fields["header.stamp"]
    row = {
        "rostopic": {"%time": 9 * 10**9},
        "bagpy": {"Time": 9.0},
        "plotjuggler": {"__time": 9.0},
        "ros2": {},
    }.get(tool, {"time": "2024/03/01/09:30:00.250000"})
    start = {"rostopic": "field.", "rosbag_to_csv": ".", "plotjuggler": "/odom/"}.get(tool, "")
    for name, value in fields.items():
        column = start + (name.replace(".", "/") if tool == "plotjuggler" else name)
        if name == "header.seq" and tool == "ros2":
            continue
        if name == "header.stamp" and tool == "rostopic":
            row[column] = round(time * 10**9)
        elif name == "header.stamp" and tool != "plotjuggler":
            row |= {f"{column}.secs": int(time), f"{column}.nsecs": round(time % 1 * 10**9)}
        elif not name.endswith("covariance"):
            row[column] = value
        elif tool == "plotjuggler":
            row |= {f"{column}/[{i};{j}]": value[i, j] for i in range(6) for j in range(i, 6)}
        elif tool in ("bagpy", "rosbag_to_csv"):
            row[column] = f'"{tuple(value.ravel().tolist())}"'
        else:
            row |= {f"{column}{k}": entry for k, entry in enumerate(value.ravel())}
    return row


def export(*messages, tool="rostopic"):
    rows = [cells(tool, fields) for fields in messages]
    lines = [rows[0]] * (tool not in ("ros2", "rosbag_to_csv -n")) + [row.values() for row in rows]
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


def numbers(row, prefix="mean_"):
    return np.array([float(value) for name, value in row.items() if name.startswith(prefix)])


@pytest.mark.parametrize("child", [None, "base_link"])
@pytest.mark.parametrize(
    "tool", ["rostopic", "ros2", "bagpy", "rosbag_to_csv", "rosbag_to_csv -n", "plotjuggler"]
)
def test_each_tools_export_gives_the_pose_with_the_latest_stamp(fusegrad, tool, child):
    cov = np.diag(VARIANCES) + 1e-4
    poses = [[x, 2, 3, 0.3, -0.7, 2.5] for x in range(3)]
    stamped = zip(poses, [5, 6.5, 6.25], [900, 0, 1], strict=True)
    text = export(*(message(*one, child=child, cov=cov) for one in stamped), tool=tool)
    (row,) = fusegrad("transform m.csv --keep newest", m=text).rows
    assert (row["sender"], row["object"], row["time"]) == ("m", "robot", "6.5")
    assert numbers(row) == pytest.approx(poses[1], abs=1e-15)
    assert numbers(row, "cov_") == pytest.approx(cov.ravel())


def test_the_counter_is_the_sequence_number_and_a_quaternion_may_have_any_length(fusegrad):
    quaternion = -2e200 * Rotation.from_euler("xyz", [0.3, -0.7, 2.5]).as_quat()
    (row,) = fusegrad("gradients amcl.csv --cost quadratic", amcl=export(message(quaternion=quaternion))).rows
    assert (row["receiver"], row["object"], row["counter"]) == ("amcl", "robot", "17")
    assert numbers(row, "grad_mean_") == pytest.approx([1, 2, 3, 0.3, -0.7, 2.5], abs=1e-15)


def test_a_message_without_a_stamp_takes_the_time_of_its_recording(fusegrad):
    assert fusegrad("transform m.csv", m=export(message(time=0))).rows[0]["time"] == "9"


@pytest.mark.parametrize("pitch", [np.pi / 2, -np.pi / 2, np.pi / 2 - 1e-9, 1e-13 - np.pi / 2])
def test_a_pose_that_points_up_or_down_keeps_its_rotation(fusegrad, pitch):
    (row,) = fusegrad("transform m.csv", m=export(message([0, 0, 0, -0.5, pitch, -0.7]))).rows
    ours, theirs = (Rotation.from_euler("xyz", angles) for angles in (numbers(row)[3:], [-0.5, pitch, -0.7]))
    assert (ours * theirs.inv()).magnitude() < 1e-11


def test_headings_wrap_unasked_against_messages_and_targets(fusegrad):
    files = {name: export(message([1, 2, 0, 0, 0, yaw])) for name, yaw in [("a", 3.1), ("b", -3.1)]}
    assert abs(numbers(fusegrad("fuse a.csv b.csv --rule information", **files).rows[0])[5]) == pytest.approx(
        np.pi
    )
    (row,) = fusegrad("gradients a.csv --cost nll --target b.csv --axes 0,1,5").rows
    assert numbers(row, "grad_mean_") == pytest.approx([0, 0, (6.2 - 2 * np.pi) / 0.04])


def test_frames_that_differ_are_refused_until_a_mount_joins_them(fusegrad):
    files = {"a": export(message(frame="odom")), "b": export(message(frame="/map")), "c": export(message())}
    for command in ("fuse a.csv b.csv --rule average", "gradients a.csv --cost nll --target b.csv"):
        done = fusegrad(command, **files)
        assert (done.code, done.out) == (1, "")
        assert all(words in done.err for words in ('"map"', '"odom"', "a.csv", "b.csv", "--senders"))
    assert fusegrad("gradients a.csv b.csv --cost nll").code == 0
    for more in "b.csv c.csv", "a.csv b.csv --senders s.csv", "a.csv b.csv --rename header.frame_id=":
        assert fusegrad(f"fuse {more} --rule average", s="sender,mount_x\na,1").code == 0, more


def test_exports_of_different_robots_are_not_taken_for_one(fusegrad):
    files = {"a": export(message(child="tb1/base")), "b": export(message(child="tb2/base"))}
    done = fusegrad("fuse a.csv b.csv --rule average", **files)
    assert (done.code, done.out) == (1, "")
    assert "tb2/base" in done.err
    assert len(fusegrad("fuse a.csv b.csv --rule average --rename child_frame_id=object").rows) == 2


def test_each_child_frame_is_an_object_if_there_are_several(fusegrad):
    text = export(
        *(message([x, 0, 0, 0, 0, 0], x + 1, child=child) for x, child in enumerate(["r1", "r2", "r1"]))
    )
    rows = fusegrad("fuse - --rule average", stdin=text.encode()).rows
    assert {row["object"]: row["mean_0"] for row in rows} == {"r1": "2", "r2": "1"}

    header, first, second, _ = text.splitlines(keepends=True)
    result = fusegrad("fuse m.csv --rule average", m=header + first * 20_001 + second)
    assert result.code == 1
    assert "add --rename field.child_frame_id=object" in result.err
    assert len(fusegrad("fuse m.csv --rule average --rename field.child_frame_id=object").rows) == 2


def test_plotjugglers_topics_are_senders(fusegrad):
    own = cells("plotjuggler", message())
    other = {
        name.replace("/odom/", "/pose/").replace("pose/pose/pose", "pose/pose"): cell
        for name, cell in own.items()
    }
    columns = [*(own | other), "/battery/voltage"]
    lines = [
        columns,
        *([row.get(name, "") for name in columns] for row in (own, other, {"/battery/voltage": 12})),
    ]
    result = fusegrad("transform m.csv", m="".join(",".join(map(str, line)) + "\n" for line in lines))
    assert (result.code, [row["sender"] for row in result.rows]) == (0, ["/odom", "/pose"])


@pytest.mark.parametrize("keeps_roll", [True, False])
def test_a_twist_becomes_the_rates_of_the_poses_axes(fusegrad, keeps_roll):
    kept = [axis for axis in range(12) if keeps_roll or axis != 3]
    axes = np.array([level + axis for level in ("", "v") for axis in ("x", "y", "z", "roll", "pitch", "yaw")])
    state = np.array([1, 2, 3, 0.3, -0.7, 2.5, 1, -2, 0.5, 0.2, 0.4, -0.6])

    def rates(at, step=1e-4):
        turn = Rotation.from_euler("xyz", at[3:6])
        after, before = ((turn * Rotation.from_rotvec(at[9:] * dt)).as_euler("xyz") for dt in (step, -step))
        spin = turn.apply(at[9:]) if keeps_roll else (after - before) / (2 * step)
        return np.r_[at[:6], turn.apply(at[6:9]), spin][kept]

    jacobian = np.transpose([(rates(state + h) - rates(state - h)) / 2e-4 for h in 1e-4 * np.eye(12)])
    text = export(message(state[:6], child="base", twist=state[6:]))
    (row,) = fusegrad(f"transform m.csv --axes {','.join(axes[kept])}", m=text).rows
    assert numbers(row) == pytest.approx(rates(state), abs=1e-7)
    expected = jacobian @ np.diag([*VARIANCES, 1, 2, 3, 4, 5, 6]) @ jacobian.T
    assert numbers(row, "cov_") == pytest.approx(expected.ravel(), abs=1e-6)
    assert len(numbers(fusegrad("transform m.csv").rows[0])) == 6


def test_a_planar_twist_needs_only_planar_variances(fusegrad):
    flat = [1.0, 1, 0, 0, 0, 1]
    text = export(
        message([0, 0, 0, 0, 0, 1], child="b", twist=[2, 0, 0, 0, 0, 3], variances=flat, twist_variances=flat)
    )
    (row,) = fusegrad("transform m.csv --axes vx,vy,vz,vyaw --zero-is-unmeasured", m=text).rows
    assert numbers(row)[[0, 1, 3]] == pytest.approx([2 * np.cos(1), 2 * np.sin(1), 3])
    assert np.isinf(numbers(row, "cov_")[::5]).tolist() == [False, False, True, False]


def test_variances_of_zero_can_mean_unmeasured(fusegrad):
    gnss = export(message([3, 4, 7, 0, 0, 0], variances=[0.02, 0.02, 0.3, 0, 0, 0], quaternion=[0] * 4))
    laser = export(message([3.1, 4, 0, 0, 0, 1], variances=[0.05, 0.05, 0, 0, 0, 0.01]))
    command = "fuse g.csv l.csv --rule information --axes 0,1,5"
    assert "orientation is all zeros" in fusegrad(command, g=gnss, l=laser).err
    (row,) = fusegrad(f"{command} --zero-is-unmeasured").rows
    assert numbers(row) == pytest.approx([106 / 35, 4, 1])
    assert numbers(row, "cov_")[::4] == pytest.approx([1 / 70, 1 / 70, 0.01])
    assert numbers(fusegrad("fuse g.csv --rule information --axes x,y,z").rows[0]) == pytest.approx([3, 4, 7])


@pytest.mark.parametrize("command", ["fuse m.csv --rule information", "gradients m.csv --cost nll"])
@pytest.mark.parametrize(
    ("variances", "advice", "flags"),
    [([1, 1, 0, 0, 0, 1], "--axes 0,1,5", "--axes 0,1,5"), ([0] * 6, "--min-variance", "--min-variance 1")],
)
def test_zero_variances_get_advice_that_works(fusegrad, command, variances, advice, flags):
    result = fusegrad(command, m=export(message(variances=variances)))
    assert result.code == 3
    assert f"Add {advice} " in result.err
    assert fusegrad(f"{command} {flags}").code == 0


def test_an_export_serves_as_poses_and_as_the_truth(fusegrad):
    odom = export(*(message([x, 0, 0, 0, 0, np.pi / 2], time=x, child="base") for x in (1, 3)), tool="ros2")
    files = {"m": "sender,time,x,y,std_x,std_y\ncamera,2,1,0,1,1\n", "odom": odom}
    (row,) = fusegrad("transform m.csv --poses odom.csv", **files).rows
    assert [float(row[axis]) for axis in "xy"] == pytest.approx([2, 1])
    assert float(fusegrad("score m.csv --truth odom.csv").rows[-1]["rmse"]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("header:\n  stamp:\n    sec: 1\n", "ros2 topic echo --csv"),
        ("%time,field.header.stamp,field.latitude,field.position_covariance0\n1,1,1,1\n", "NavSatFix"),
        ("Time,header.seq,pose.x,pose.y,orientation.w\n1,1,1,1,1\n", "message_by_topic"),
        ("%time,field.header.stamp,field.range\n1,1,1\n", "ROS export with no pose"),
        (export({k: v for k, v in message().items() if "cov" not in k}), "pose with no covariance"),
    ],
    ids=["yaml", "fix", "bagpy", "other", "bare"],
)
def test_a_known_file_that_is_not_read_says_what_it_is(fusegrad, text, advice):
    result = fusegrad("fuse m.csv --rule average", m=text)
    assert result.code == 1
    assert advice in result.err


@pytest.mark.parametrize("name", ["amcl", "odom"])
def test_real_ros_exports_give_the_converted_estimates(shared, fusegrad, name):
    folder = shared / f"data/ros_{name}"
    # With no target, this gradient is the mean, and `average` gives back a group's covariances.
    for command in ("gradients {} --cost quadratic --keep all", "fuse {} --rule average --keep all"):
        exported = fusegrad(command.format(folder / f"original_{name}.csv")).rows
        converted = fusegrad(command.format(folder / "messages.csv")).rows
        assert converted
        for ours, theirs in zip(exported, converted, strict=True):
            assert ours["object"] == theirs["object"]
            columns = [column for column in theirs if column not in ("receiver", "object", "channel")]
            assert [float(ours[column]) for column in columns] == pytest.approx(
                [float(theirs[column]) for column in columns], rel=1e-15, abs=1e-15
            )
