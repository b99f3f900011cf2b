"""Fixes, quaternions, trajectories and `--std`, as users' files have them."""

import math

import pytest

TRACK = "--motion constant-velocity --process-noise 0.1"
#: Metres in a degree of latitude at the equator and at a pole, and in one of longitude at the equator
MERIDIAN, POLAR, EQUATOR = 110574.276, 111693.980, 111319.491


def numbers(row, names):
    return [float(row[name]) for name in names.split()]


def test_the_antimeridian_is_crossed_in_a_straight_line(fusegrad):
    rows = "".join(f"{k},0,{lon}\n" for k, lon in enumerate([179.9998, 179.9999, -180, -179.9999]))
    last = fusegrad(f"track a.csv --std 1 {TRACK}", a="time,Lat,Lon\n" + rows).rows[-1]
    assert numbers(last, "vx vy") == pytest.approx([EQUATOR * 1e-4, 0], abs=0.01)
    assert numbers(last, "latitude longitude") == pytest.approx([0, -179.9999], abs=1e-7)


def test_beyond_a_pole_east_and_north_have_turned(fusegrad):
    text = "object,latitude,longitude,std_east,std_north\na,89.999,0,1,2\nb,89.999,90,1,2\nc,89.999,180,1,2\n"
    _, side, beyond = fusegrad("transform a.csv", a=text).rows
    assert numbers(side, "x y cov_x_x cov_y_y") == pytest.approx([POLAR / 1000, POLAR / 1000, 4, 1], rel=1e-6)
    assert numbers(beyond, "y latitude") == pytest.approx([POLAR / 500, 89.999], rel=1e-6)


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
@pytest.mark.parametrize("height", ["", "altitude"])
def test_results_are_read_again_whatever_the_origin(fusegrad, ending, height):
    text = f"object,latitude,longitude,{height}\n" + "".join(
        f"{name},{place},{'900' * bool(height)}\n" for name, place in (("a", "48,11"), ("b", "52,17"))
    )
    assert fusegrad(f"transform a.csv --std 2 --origin=47,10,500 -o out.{ending}", a=text).code == 0
    assert float(fusegrad(f"score out.{ending} --truth a.csv").rows[-1]["rmse"]) < 1e-6
    assert float(fusegrad(f"score a.csv --std 2 --truth out.{ending}").rows[-1]["rmse"]) < 1e-6


def test_accuracy_is_the_radius_that_holds_68_in_100(fusegrad):
    row = fusegrad("transform a.csv", a="latitude;longitude;accuracy\n48,5;11,25;3\n").rows[0]
    assert 1 - math.exp(-9 / 2 / float(row["cov_x_x"])) == pytest.approx(0.68)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("91,11,3", "beyond 90"),
        ("0,0,0", "accuracy is not known"),
        ("north,11,3", "latitude is"),
        ("48,,3", "longitude is empty"),
    ],
)
def test_a_bad_fix_is_set_aside_and_is_never_the_origin(fusegrad, row, cause):
    done = fusegrad("transform a.csv --keep all", a=f"latitude,longitude,accuracy\n{row}\n48,11,3\n")
    assert (done.code, numbers(done.rows[0], "x y")) == (3, [0, 0])
    assert cause in done.err


def test_with_no_altitude_a_fix_must_be_near_the_origin(fusegrad):
    done = fusegrad("transform a.csv --std 1 --keep all", a="lat,lon\n48,11\n-30,150\n")
    assert (done.code, len(done.rows)) == (3, 1)
    assert "km from the origin" in done.err
    row = fusegrad("transform a.csv --std 1 --keep all", a="lat,lon,alt\n48,11,0\n-30,150,20\n").rows[1]
    assert numbers(row, "latitude longitude altitude") == pytest.approx([-30, 150, 20], abs=1e-6)


def test_poses_may_be_fixes(fusegrad):
    poses = "time,latitude,longitude,altitude,yaw\n0,0,10,5,0\n2,0.002,10,5,0\n"
    row = fusegrad("transform a.csv --poses p.csv --std 1", a="time,x,y\n1,7,0\n", p=poses).rows[0]
    assert numbers(row, "x y latitude") == pytest.approx([7, MERIDIAN / 1000, 0.001], rel=1e-6)


def test_std_serves_only_the_axes_that_have_no_spread(fusegrad):
    text = "x,y,std_y,level,battery\n1,2,3,4,5\n"
    done = fusegrad("transform a.csv --std 2,level=5,depth=1", a=text)
    assert numbers(done.rows[0], "cov_x_x cov_y_y cov_level_level") == [4, 9, 25]
    assert "battery" not in done.rows[0]
    assert 'no message has an axis "depth"' in done.err.lower()
    assert fusegrad("transform a.csv --std 2", a="mean_0\n1\n").rows[0]["cov_0_0"] == "4"
    assert fusegrad("transform a.csv --std 2", a='{"mean":[1]}\n').rows[0]["cov_0_0"] == "4"


QUARTER = "0 0 0.70710678 0.70710678"
EUROC = (
    "p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z [], v_RS_R_x [m s^-1]"
)
TRAJECTORIES = {
    "tum": f"# ground truth\n# timestamp tx ty tz qx qy qz qw\n10 1 0 0 {QUARTER}\n12  1 2 0 {QUARTER} \n",
    "tum with no header": f"10 1 0 0 {QUARTER}\r\n# lost a frame here\r\n12 1 2 0 {QUARTER}\r\n",
    "w first": "# timestamp tx ty tz qw qx qy qz\n10 1 0 0 1 0 0 1\n12 1 2 0 1 0 0 1\n",
    "euroc": f"#timestamp, {EUROC}\n10000000000,1,0,0,-3,0,0,-3,0\n12000000000,1,2,0,3,0,0,3,0\n",
    "ros": "10,0,map,1,0,0,0,0,1,1\n12,0,map,1,2,0,0,0,1,1\n",
}


@pytest.mark.parametrize("text", TRAJECTORIES.values(), ids=TRAJECTORIES)
def test_a_trajectory_serves_as_poses_truth_and_messages(fusegrad, text):
    tag = fusegrad("transform a.csv --poses t.csv --std 1", a="time,x,y,z\n11,2,0,0\n", t=text).rows[0]
    assert numbers(tag, "x y z") == pytest.approx([1, 3, 0], abs=1e-7)
    score = fusegrad("score a.csv --truth t.csv --std 0.1", a="time,x,y,yaw\n11,1,1,1.6707963268\n").rows[0]
    assert float(score["nees"]) == pytest.approx(1)
    score = fusegrad(
        "score t.csv --truth a.csv --std 0.1", a=f"x,y,z,roll,pitch,yaw\n1,1,0,0,0.2,{math.pi / 2}\n"
    ).rows[0]
    assert float(score["nees"]) == pytest.approx(104)


def test_files_may_differ_in_their_form_and_results_keep_the_first(fusegrad):
    files = {"a": "qx,qy,qz,qw\n0,0,-1,-1\n", "b": "roll,pitch,yaw\n0,0,100\n"}
    row = fusegrad("fuse a.csv b.csv --std 10 --degrees", **files).rows[0]
    half = math.radians(95 / 2)
    assert numbers(row, "qx qy qz qw cov_rz_rz") == pytest.approx([0, 0, math.sin(half), math.cos(half), 50])
    assert float(fusegrad("fuse b.csv a.csv --std 10 --degrees").rows[0]["yaw"]) == pytest.approx(95)


def test_poses_mounts_and_levers_may_be_quaternions(fusegrad):
    def turn(stem):
        return ",".join(f"{stem}_{axis}" for axis in ("x", "y", "z", "qx", "qy", "qz", "qw"))

    spreads = ",".join(f"pose_std_{axis}" for axis in ("x", "y", "z", "rx", "ry", "rz"))
    messages = f"sender,x,y,z,qx,qy,qz,qw,{turn('pose')},{spreads}\n"
    messages += "s,0,0,0,0,0,0,1,0,0,0,0,1,0,1,0,0,0,0.3,0.4,0.5\n"
    senders = f"sender,{turn('mount')},{turn('lever')}\ns,1,0,0,0,0,1,1,1,0,0,0,0,1,1\n"
    row = fusegrad("transform a.csv --senders s.csv --std 1e-9", a=messages, s=senders).rows[0]
    assert numbers(row, "x y z qy") == pytest.approx([0, 0, 0, math.sqrt(0.5)], abs=1e-12)
    assert numbers(row, "cov_rx_rx cov_ry_ry cov_rz_rz") == pytest.approx([0.09, 0.16, 0.25], rel=1e-6)


@pytest.mark.parametrize(
    ("flags", "text", "cause"),
    [
        ("fuse a.csv --std 1", "qx,qy,qz,qw\n0,0,0,0\n", "length 0"),
        ("fuse a.csv --std 1", "qx,qy,qz\n0,0,0\n", "no column qw"),
        (
            "fuse a.csv --std 1",
            "qx,qy,qz,qw,roll,pitch,yaw\n0,0,0,1,0,0,0\n",
            "both as a quaternion and as angles",
        ),
        ("fuse a.csv --std 1", "1,0,0,0,0,0,0,1\n", "as in TUM or"),
        ("fuse a.csv", "qx,qy,qz,qw,std_qx\n0,0,0,1,1\n", "std_rx"),
        ("fuse a.csv", "x,std_x,qx,qy,qz,qw\n1,1,0,0,0,1\n", "rx has no spread"),
        ("fuse a.csv", "time,latitude,longitude\n0,1,2\n", "--std"),
        ("fuse a.csv", "lat,lon,std_lat,std_lon\n1,2,3,3\n", "std_east"),
        ("fuse a.csv --std 0", "x\n1\n", "above 0"),
        ("fuse a.csv --std 1 --origin 95,0,0", "x\n1\n", "latitude from -90 to 90"),
        ("score a.csv --std 1 --truth t.csv", "x,y\n1,2\n", "--origin"),
        ("share a.csv --std 1 --parties 2 -o shares", "lat,lon\n1,2\n", "the same --origin"),
        ("share a.csv --std 1 --parties 2 -o shares", "qx,qy,qz,qw\n0,0,0,1\n", "rotation cannot be summed"),
    ],
)
def test_what_cannot_be_read_rightly_names_its_cause(fusegrad, flags, text, cause):
    done = fusegrad(flags, a=text, t="lat,lon\n1,2\n")
    assert done.code != 0
    assert cause in done.err


def test_a_calibration_against_a_moving_target_goes_back_in_as_senders(fusegrad):
    def pose(time, lever):
        yaw = math.sin(time)
        return f"{time * time / 9 + lever * math.cos(yaw)},{lever * math.sin(yaw)},{yaw}"

    truth = "time,x,y,yaw\n" + "".join(f"{k / 100},{pose(k / 100, 0)}\n" for k in range(1000))
    seen = "time,x,y,yaw\n" + "".join(f"{k / 10 + 0.2},{pose(k / 10, 0.5)}\n" for k in range(10, 90))
    done = fusegrad("calibrate a.csv --target t.csv --std 0.01 --learn lever,delay", a=seen, t=truth)
    assert numbers(done.rows[0], "lever_0 lever_1 lever_2 delay") == pytest.approx([0.5, 0, 0, 0.2], abs=1e-4)
    assert (
        float(fusegrad("score a.csv --truth t.csv --std 0.01 --senders s.csv", s=done.out).rows[-1]["rmse"])
        < 1e-4
    )


def test_two_phones_are_tracked_and_scored_as_they_are(fusegrad, shared):
    folder = shared / "data/phones"
    fusegrad(
        f"track {folder}/fixes.csv --std 2 --motion constant-velocity --process-noise 1 --smooth -o out.csv"
    )
    score = fusegrad(f"score out.csv --truth {folder}/truth.csv").rows[-1]
    assert numbers(score, "count rmse nees") == pytest.approx([3480, 1.27, 2.7], abs=0.01)
