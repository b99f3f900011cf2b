"""Bags that the library `rosbags` writes, in each of its three formats."""

import shutil
import subprocess

import numpy as np
import pytest
from bag_recorder import COMMAND, Recorder, convert, matrix, results

import fusegrad as fg


@pytest.fixture(params=["ros1", "SQLITE3", "MCAP"])
def recorder(request, tmp_path):
    return Recorder(tmp_path, request.param)


def test_topics_become_senders_and_stamps_order_their_messages(recorder):
    recorder.odometry("/odom", 10.5, [1, 2, 0, 0, 0, np.pi / 2], speed=2)
    recorder.odometry("/odom", 10.25, [0, 0, 0, 0, 0, 0])
    recorder.pose("/amcl", 0, "odom", [3, 4, 0, 0.1, 0.2, 0.3])
    path = recorder.close()
    bag = fg.read_bag(path)
    assert (bag.sender_ids, bag.object_ids, bag.sender.tolist()) == (["/odom", "/amcl"], ["robot"], [0, 0, 1])
    assert bag.time.tolist() == [10.5, 10.25, 3]
    assert bag.counter.tolist() == [3, 2, 1]
    assert bag.mean[2] == pytest.approx([3, 4, 0, 0.1, 0.2, 0.3])
    assert (bag.mount, bag.poses) == (None, None)

    moving = fg.read_bag(path, axes=["x", "y", "vx", "vy"])
    assert moving.mean[0] == pytest.approx([1, 2, 0, 2])
    assert np.diag(moving.cov[0]) == pytest.approx([0.04, 0.09, 1 + 2**2 * 0.01, 1])
    assert np.diag(moving.cov[2]).tolist() == [0.04, 0.09, np.inf, np.inf]
    assert fg.read_bag(path, ["amcl"], objects={"amcl": "cart"}).object_ids == ["cart"]


def test_fixes_become_east_north_and_up(recorder):
    recorder.fix(1, 0, 0, 0, status=-1)
    recorder.fix(2, 42, -82, 200)
    recorder.fix(3, 42.001, -82, 210)
    recorder.fix(4, 42, -81.999, np.nan)
    with pytest.warns(fg.SetAsideWarning, match="there is no fix"):
        bag = fg.read_bag(recorder.close())
    assert (bag.names, bag.origin) == (["x", "y", "z"], (42, -82, 200))
    # At 42° a degree is 111,073 m to the north and 82,851 m to the east, and 200 m up adds 31 ppm.
    assert bag.mean == pytest.approx(np.array([[0, 0, 0], [0, 111.077, 9.999], [82.853, 0, 0]]), abs=1e-3)
    assert bag.cov[1] == pytest.approx(np.diag([1, 4, 9]), abs=1e-4)
    assert np.diag(bag.cov[2]) == pytest.approx([1, 4, np.inf])


def test_tf_takes_a_cameras_sightings_to_the_map_through_the_command(recorder, tmp_path):
    mount, seen = [0.5, 0, 1, 0.1, -0.2, 0.3], [2, 1, 0.5, 0, 0.4, 1]
    recorder.link("/tf_static", 0, "base_link", "camera", mount)
    for time in (1, 3):
        recorder.link("/tf", time, "map", "odom", [10, 0, 0, 0, 0, 1])
        recorder.link("/tf", time, "odom", "/base_link", [time, 0, 0, 0, 0, 0.2 * time])
    recorder.pose("/tag", 2, "camera", seen)
    recorder.pose("/amcl", 5, "map", seen)
    path = recorder.close()
    arguments = convert(path, tmp_path / "out", "--object", "/tag==1+1")
    assert "'=1+1" in (tmp_path / "out/messages.csv").read_text()
    poses = [
        [float(row[name]) for name in fg.read_bag(path).names] for row in results("transform", *arguments)
    ]
    on_base = matrix(mount) @ matrix(seen)
    assert matrix(poses[0]) == pytest.approx(
        matrix([10, 0, 0, 0, 0, 1]) @ matrix([2, 0, 0, 0, 0, 0.4]) @ on_base
    )
    assert poses[1] == pytest.approx(seen)

    bag = fg.read_bag(path, frame="odom")
    preprocessing = {"sender": bag.sender, "time": bag.time, "mount": bag.mount, "poses": bag.poses}
    common = fg.to_common(bag.mean, bag.cov, names=bag.names, **preprocessing)
    assert matrix(common.mean[1]) == pytest.approx(np.linalg.inv(matrix([10, 0, 0, 0, 0, 1])) @ matrix(seen))


def test_frames_and_robots_that_may_be_apart_are_refused(recorder):
    recorder.odometry("/r1/odom", 1, [0] * 6, "r1/base")
    recorder.odometry("/r2/odom", 1, [0] * 6, "r2/base")
    recorder.pose("/amcl", 1, "map", [0] * 6)
    path, objects = recorder.close(), {"r1/odom": "one", "r2/odom": "two"}
    with pytest.raises(fg.InputError, match=r"r2/base.*--object"):
        fg.read_bag(path)
    with pytest.raises(fg.InputError, match=r"from map to odom.*--as-is"):
        fg.read_bag(path, objects=objects)
    assert fg.read_bag(path, objects=objects, as_is=["map"]).object_ids == ["one", "two", "robot"]


def test_a_bag_that_cannot_be_used_is_named(recorder, tmp_path):
    recorder.odometry("/odom", 1, [0] * 6)
    path = recorder.close()
    with pytest.raises(fg.InputError, match=r"run.*in /scan; those are in /odom"):
        fg.read_bag(path, ["/scan"])
    assert (
        "fusegrad-bag" in subprocess.run([COMMAND, "transform", path], capture_output=True, text=True).stderr
    )
    data = max([path] if path.is_file() else path.iterdir(), key=lambda file: file.suffix != ".yaml")
    assert (
        "fusegrad-bag" in subprocess.run([COMMAND, "transform", data], capture_output=True, text=True).stderr
    )
    assert len(fg.read_bag(data).mean) == 1
    data.write_bytes(data.read_bytes()[:200])
    with pytest.raises(fg.InputError, match="run"):
        fg.read_bag(path)


def test_a_hole_in_one_link_of_tf_is_a_hole_in_the_poses(recorder):
    for step in range(60):
        recorder.link("/tf", 1 + step, "odom", "base_link", [step, 0, 0, 0, 0, 0])
        if not 20 < step < 50:
            recorder.link("/tf", 1.001 + step, "map", "odom", [0, step, 0, 0, 0, 0])
    for time in 5.5, 30.5, 55.5:
        recorder.pose("/seen", time, "base_link", [0] * 6)
    path = recorder.close()
    with pytest.warns(fg.SetAsideWarning, match="1 no-pose"):
        seen = fg.to_common(fg.read_bag(path))
    assert seen.mean[[0, 2], :2] == pytest.approx(np.array([[4.5, 4.499], [54.5, 54.499]]))
    assert fg.to_common(fg.read_bag(path, max_gap=40)).mean[1, :2] == pytest.approx([29.5, 29.499])


def test_a_fix_that_cannot_be_trusted_has_a_reason_and_is_not_the_origin(recorder):
    recorder.fix(1, 0, 0, 0, cov_type=0)
    recorder.fix(2, 91, 8, 0)
    recorder.fix(3, 47, 8, 400)
    with pytest.warns(fg.SetAsideWarning, match="2 of the rows.*marked as unknown"):
        bag = fg.read_bag(recorder.close())
    assert (bag.origin, len(bag.mean)) == ((47, 8, 400), 1)
    assert [(own.line, own.sender) for own in bag.rejects] == [(1, "/fix"), (2, "/fix")]
    assert "latitude 91 is beyond" in bag.rejects[1].cause


def test_a_bag_with_nothing_usable_says_why(recorder):
    recorder.fix(1, 47, 8, 0, cov_type=0)
    with pytest.raises(fg.InputError, match=r"no estimate.*/fix.*marked as unknown"):
        fg.read_bag(recorder.close())


def test_an_orientation_of_zeros_counts_only_where_the_angles_do(recorder):
    recorder.odometry("/odom", 1, [0] * 6)
    recorder.odometry("/odom", 2, [1, 2, 3, 0, 0, 0, 0])
    recorder.variances = [1, 1, 1, 0, 0, 0]
    recorder.odometry("/odom", 3, [1, 2, 3, 0, 0, 0, 0])
    path = recorder.close()
    with pytest.warns(fg.SetAsideWarning, match="2 of the rows.*all zeros"):
        fg.read_bag(path)
    with pytest.warns(fg.SetAsideWarning, match="1 of the rows"):
        assert fg.read_bag(path, zero_is_unmeasured=True).time.tolist() == [1, 3]
    assert fg.read_bag(path, axes=["x", "y"]).mean.tolist() == [[0, 0], [1, 2], [1, 2]]


def test_results_of_fixes_have_latitudes_and_other_tables_share_the_origin(recorder, tmp_path):
    recorder.fix(1, -33, -70, 500)
    recorder.fix(2, -33.001, -70, 500)
    path = recorder.close()
    arguments = convert(path, tmp_path / "out")
    assert "--origin=-33.0,-70.0,500.0" in arguments
    last = results("fuse", *arguments)[-1]
    assert (float(last["latitude"]), float(last["longitude"])) == pytest.approx((-33.001, -70), abs=1e-9)

    (target := tmp_path / "target.csv").write_text("object,lat,lon,alt\nrobot,-33.001,-70,500\n")
    bag = fg.read_bag(path)
    cost = fg.gradients(bag, cost="nll", target=target).cost
    assert cost == pytest.approx(fg.gradients(bag.mean, bag.cov, cost="nll", target=(bag.mean[1], None)).cost)
    assert fg.read_bag(path, origin=[-33, -70]).origin == (-33, -70, 0)
    with pytest.raises(ValueError, match="origin"):
        fg.read_bag(path, origin=[100, 0, 0])


def test_a_stamp_of_0_in_simulated_time_is_the_oldest(recorder):
    recorder.count = 1_700_000_000
    for time in 0, 2:
        recorder.link("/tf", time, "map", "odom", [10 * time, 0, 0, 0, 0, 0])
    for time in 0, 1:
        recorder.odometry("/odom", time, [0] * 6)
    recorder.pose("/unstamped", 0, "map", [0] * 6)
    recorder.pose("/unstamped", 1_700_000_006, "map", [0] * 6)
    bag = fg.read_bag(recorder.close())
    assert bag.time.tolist() == [0, 1, 1_700_000_005, 1_700_000_006]
    assert fg.to_common(bag).mean[:2, 0] == pytest.approx([0, 10])


def record_a_long_run(recorder):
    for step in range(300):
        recorder.odometry("/odom", 1 + step, [step, 0, 0, 0, 0, 0])
    path = recorder.close()
    return path, path if path.is_file() else next(own for own in path.iterdir() if own.suffix != ".yaml")


def test_a_bag_that_was_cut_short_gets_advice(recorder):
    path, data = record_a_long_run(recorder)
    advice = {".bag": "rosbag reindex", ".db3": "sqlite3 ", ".mcap": "mcap recover"}[data.suffix]
    whole = data.read_bytes()
    for share in 0.001, 0.1, 0.5, 0.97:
        data.write_bytes(whole[: int(share * len(whole))])
        for given in path, data:
            with pytest.raises(fg.InputError, match=f"cut short.*{advice}"):
                fg.read_bag(given)
    if path.is_dir():
        (path / "metadata.yaml").unlink()
        with pytest.raises(fg.InputError, match=f"ros2 bag reindex.*{advice}"):
            fg.read_bag(path)
    data.write_text("x,y\n1,2\n")
    with pytest.raises(fg.InputError) as raised:
        fg.read_bag(data)
    assert "cut short" not in str(raised.value)


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="needs the command sqlite3")
def test_the_advice_for_sqlite_recovers_the_first_messages(tmp_path):
    path, data = record_a_long_run(Recorder(tmp_path, "SQLITE3"))
    data.write_bytes(data.read_bytes()[: data.stat().st_size // 2])
    with pytest.raises(fg.InputError) as raised:
        fg.read_bag(path)
    subprocess.run(["sh", "-c", str(raised.value).split("`")[1]], cwd=tmp_path, capture_output=True)
    assert fg.read_bag(tmp_path / "recovered.db3").mean[:100, 0].tolist() == [*range(100)]
