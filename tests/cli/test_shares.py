"""Private fusion gives what `fuse` gives, and shares that do not belong together give no numbers."""

import hashlib
import math
import re
import struct

import pytest

HEADER = "sender,object,counter,mean_0,mean_1,cov_0_0,cov_0_1,cov_1_0,cov_1_1\n"
OURS = HEADER + "a,door,1,9,9,1,0,0,1\na,door,2,1,-2,1,0,0,1\na,gate,1,5,6,2,1,1,2\n"
THEIRS = HEADER + "b,wall,1,0,0,1,0,0,1\nb,door,1,3,2,1,0,0,3\n"


def fuse_privately(fusegrad, inputs, parties=3, flags="", reveal="--min-count 1"):
    """Each party takes the inputs in an order of its own. Leaves `in<N>/share-<K>` and `sum-<K>`."""
    for number, path in enumerate(inputs):
        shared = fusegrad(f"share {path} --parties {parties} -o in{number} --rejects r{number}.csv {flags}")
        assert shared.code == 0, shared.err
    for party in range(parties):
        files = " ".join(f"in{(number + party) % len(inputs)}/share-{party}" for number in range(len(inputs)))
        assert fusegrad(f"combine {files} -o sum-{party}").code == 0
    return fusegrad(
        f"combine --reveal {reveal} "
        + " ".join(f"sum-{party}" for party in range(parties))
        + " --format jsonl"
    )


def assert_within_a_thousandth_of_sigma(revealed, plain):
    assert plain
    assert [(row["object"], row["count"]) for row in revealed] == [
        (row["object"], row["count"]) for row in plain
    ]
    for ours, theirs in zip(revealed, plain, strict=True):
        sigma = [math.sqrt(row[i]) for i, row in enumerate(theirs["cov"])]
        for i, scale in enumerate(sigma):
            assert abs(ours["mean"][i] - theirs["mean"][i]) <= 0.001 * scale
            for j, other in enumerate(sigma):
                assert abs(ours["cov"][i][j] - theirs["cov"][i][j]) <= 0.001 * scale * other


@pytest.fixture
def revealed(fusegrad, tmp_path):
    (tmp_path / "ours.csv").write_text(OURS)
    (tmp_path / "theirs.csv").write_text(THEIRS)
    return fuse_privately(fusegrad, ["ours.csv", "theirs.csv"])


def test_two_companies_get_the_information_fusion(fusegrad, revealed):
    assert (revealed.code, revealed.err) == (0, "3 objects: 3 fused, 0 set aside\n")
    door = revealed.objects[0]
    assert (door["object"], door["count"]) == ("door", 2)
    assert [*door["mean"], *door["cov"][0], *door["cov"][1]] == pytest.approx(
        [2, -1, 0.5, 0, 0, 0.75], abs=1e-14
    )
    plain = fusegrad("fuse ours.csv theirs.csv --rule information --format jsonl")
    assert_within_a_thousandth_of_sigma(revealed.objects, plain.objects)
    assert fusegrad("combine --reveal sum-0 sum-2 sum-1").out.startswith(
        "object,count,mean_0,mean_1,cov_0_0,"
    )


@pytest.mark.parametrize("keep", ["newest", "all"])
@pytest.mark.parametrize("name", ["mrclam6", "gnss_rtklib"])
def test_real_data_matches_plain_fusion(shared, fusegrad, tmp_path, name, keep):
    path = shared / f"data/{name}/messages.csv"
    result = fuse_privately(fusegrad, [path], flags=f"--keep {keep}")
    plain = fusegrad(f"fuse {path} --rule information --keep {keep} --format jsonl --rejects r.csv")
    assert_within_a_thousandth_of_sigma(result.objects, plain.objects)
    assert (tmp_path / "r0.csv").read_text() == (tmp_path / "r.csv").read_text()


def test_a_thin_ellipse_at_the_radius_of_the_earth_keeps_its_mean(fusegrad, tmp_path):
    (tmp_path / "m.csv").write_text(
        HEADER + "a,x,1,6378137.001,-4201760.9593,1e-6,0.99999999e-6,0.99999999e-6,1e-6\n"
    )
    assert fuse_privately(fusegrad, ["m.csv"]).objects[0]["mean"] == [6378137.001, -4201760.9593]


@pytest.mark.parametrize("flags", ["", "--axes 1", "--min-variance 2"])
def test_members_are_screened_as_fuse_screens_them(fusegrad, tmp_path, flags):
    faults = ["nan,0,1,0,0,1", "0,0,-1,0,0,1", "0,0,1,1,0,1", "0,0,1,1,1,1", "0,,1,0,0,1", "nan,4,inf,0,0,1"]
    (tmp_path / "m.csv").write_text(OURS + "".join(f"s{i},door,1,{row}\n" for i, row in enumerate(faults)))
    (tmp_path / "n.csv").write_text("object,mean_0,var_0\ndoor,1,1\n")
    result = fuse_privately(fusegrad, ["m.csv n.csv"], parties=2, flags=flags)
    plain = fusegrad(f"fuse m.csv n.csv --rule information --format jsonl --rejects r.csv {flags}")
    assert_within_a_thousandth_of_sigma(result.objects, plain.objects)
    assert (tmp_path / "r0.csv").read_text() == (tmp_path / "r.csv").read_text()


def test_the_documented_commands_run(fusegrad, root, tmp_path):
    commands = re.findall(
        r"^fusegrad ((?:share|combine) [^#\n]*)", (root / "docs/private-fusion.md").read_text(), re.M
    )
    both = {"ours": OURS + "a,wall,1,0,0,1,0,0,1\n", "theirs": THEIRS + "b,gate,1,5,6,2,1,1,2\n"}
    assert [fusegrad(command, **both).code for command in commands] == [0] * 5
    assert (tmp_path / "map.csv").read_text().splitlines()[1].startswith("door,2,2,-1,")


def test_an_axis_that_nobody_measured_is_named(fusegrad, tmp_path):
    (tmp_path / "m.csv").write_text(OURS + "a,roof,1,0,0,1,0,0,inf\n")
    result = fuse_privately(fusegrad, ["m.csv"])
    assert (result.code, [row["object"] for row in result.objects]) == (3, ["door", "gate"])
    assert 'object "roof": unobserved' in result.err


def test_the_file_is_as_documented_and_each_share_looks_random(fusegrad, tmp_path):
    text = "sender,object,mean_0,var_0\n" + "alice,x,-3,0.25\n" * 500
    fusegrad("share m.csv --keep all --parties 2 -o out", m=text)
    held = []
    for party in range(2):
        data = (tmp_path / f"out/share-{party}").read_bytes()
        assert struct.unpack_from("<8s4I32x2I", data) == (b"FGSHARES", 2, 2, party, 1, 0, 0)
        assert (tmp_path / f"out/share-{party}").stat().st_mode & 0o777 == 0o600
        assert data[-36:] == bytes(4) + hashlib.blake2b(data[:-32], digest_size=32).digest()
        records = list(struct.iter_unpack("<3Is32s32s32s", data[64:-36]))
        assert [record[:4] for record in records] == [(1, 1, 1, b"x")] * 500
        held.append([int.from_bytes(value, "little") for record in records for value in record[4:]])
        # Each bit is set 750 ± 19 times.
        assert all(610 < sum(value >> bit & 1 for value in held[party]) < 890 for bit in range(256))
    assert [(a + b) % 2**256 for a, b in zip(*held, strict=True)] == [
        4 << 128,
        (-12 << 128) % 2**256,
        1 << 128,
    ] * 500
    assert (tmp_path / "out").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "numbers", ["1e29,0,1e9,0,0,1", "0,0,1e-29,0,0,1", "1e20,0,1e-20,0,0,1", "0,0,1e25,0,0,1"]
)
def test_a_value_out_of_range_leaves_no_shares(fusegrad, tmp_path, numbers):
    result = fusegrad("share m.csv --parties 2 -o out", m=f"{OURS}c,x,1,{numbers}\n")
    assert result.code == 1
    assert "m.csv:5: the estimate is out of range" in result.err
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.usefixtures("revealed")
@pytest.mark.parametrize(
    ("before", "command", "words"),
    [
        ("info", "--reveal sum-0 sum-2", "party 1 is missing"),
        ("info", "--reveal sum-0 sum-1 sum-1", "party 1 is there twice"),
        ("info", "--reveal sum-0 sum-1 in0/share-2", "sum-0 and in0/share-2 are sums over different inputs"),
        (
            "share ours.csv --parties 3 -o new",
            "--reveal in0/share-0 in0/share-1 new/share-2",
            "different inputs",
        ),
        ("share ours.csv --parties 2 -o new", "--reveal sum-0 new/share-1", "for 2 parties, and sum-0 for 3"),
        ("share ours.csv --parties 2 -o new", "in1/share-0 new/share-0", "for 2 parties"),
        (
            "share ours.csv --parties 3 --axes 0 -o new",
            "in1/share-0 new/share-0",
            "object 'door' has d = 1 here",
        ),
        ("info", "in0/share-0 in1/share-1", "in1/share-1 is party 1's, and in0/share-0 is party 0's"),
        ("info", "in0/share-0 in0/share-0", "an earlier file has these shares already"),
        ("info", "sum-0 in1/share-0", "in1/share-0: an earlier file has these shares already"),
        ("info", "ours.csv", "ours.csv: this is not a file that fusegrad share or combine wrote"),
    ],
)
def test_shares_that_do_not_belong_together_are_refused(fusegrad, before, command, words):
    assert fusegrad(before).code == 0
    result = fusegrad(f"combine {command}")
    assert (result.code, result.out) == (1, "")
    assert words in result.err


def flip_a_top_bit(data):
    return data[:-37] + bytes([data[-37] ^ 0x80]) + data[-36:]


def with_its_checksum(data):
    return data[:-32] + hashlib.blake2b(data[:-32], digest_size=32).digest()


DAMAGE = {
    "sum-1: the file is cut off": lambda data: data[:-1],
    "sum-1: the file goes on after its end": lambda data: data + data,
    "sum-1: the file is damaged: its checksum is wrong": flip_a_top_bit,
    "sum-1: the share format is version 3": lambda data: data[:8] + b"\3" + data[9:],
    "sum-1: the file is damaged: its d is 4294967295": lambda data: data[:96] + b"\xff" * 4 + data[100:],
    "sums to a value out of range": lambda data: with_its_checksum(flip_a_top_bit(data)),
}


@pytest.mark.usefixtures("revealed")
@pytest.mark.parametrize("words", DAMAGE)
def test_a_damaged_file_is_refused(fusegrad, tmp_path, words):
    (tmp_path / "sum-1").write_bytes(DAMAGE[words]((tmp_path / "sum-1").read_bytes()))
    result = fusegrad("combine --reveal sum-0 sum-1 sum-2")
    assert (result.code, result.out) == (1, "")
    assert words in result.err


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("share m.csv --parties 1 -o out", "from 2 to 256"),
        ("share m.csv --parties 2", "--output is required"),
        ("combine m.csv -o m.csv", "m.csv is an input"),
        ("combine m.csv --format csv", "--format is for --reveal"),
    ],
)
def test_wrong_usage_gives_exit_2(fusegrad, command, words):
    result = fusegrad(command, m=OURS)
    assert result.code == 2
    assert words in result.err


def test_what_only_one_message_measured_is_withheld(fusegrad, tmp_path):
    rows = "a,door,1,2,1,1", "b,door,3,4,1,1", "a,safe,77,88,1,1", "a,roof,1,99,1,1", "b,roof,3,0,1,inf"
    (tmp_path / "m.csv").write_text("sender,object,x,y,std_x,std_y\n" + "\n".join(rows))
    result = fuse_privately(fusegrad, ["m.csv"], reveal="")
    assert result.code == 3
    assert "--min-count 1" in result.err
    assert [(row["mean"], row["cov"][1][1]) for row in result.objects] == [([2, 3], 0.5), ([2, 0], math.inf)]
    assert [row["mean"] for row in fuse_privately(fusegrad, ["m.csv"]).objects] == [[2, 3], [77, 88], [2, 99]]


def test_shares_with_their_axes_in_two_orders_are_not_mixed(fusegrad, tmp_path):
    (tmp_path / "a.csv").write_text("sender,object,x,y,std_x,std_y\na,door,10,0,1,1\n")
    (tmp_path / "b.csv").write_text("sender,object,y,x,std_y,std_x\nb,door,0,12,1,1\n")
    (door,) = fuse_privately(fusegrad, ["a.csv", "b.csv"], reveal="").objects
    assert (door["names"], door["mean"]) == ("x,y", [11, 0])


def test_degrees_and_radians_are_summed_in_radians(fusegrad, tmp_path):
    (tmp_path / "a.csv").write_text("object,yaw,std_yaw\no,30,3\n")
    (tmp_path / "b.csv").write_text(f"object,yaw,std_yaw\no,0,{math.radians(3)}\n")
    (fused,) = fuse_privately(fusegrad, ["a.csv --degrees", "b.csv"]).objects
    assert fused["mean"] == pytest.approx([math.radians(15)])


def test_angles_that_a_sum_could_not_wrap_are_refused(fusegrad):
    done = fusegrad(
        "share m.csv --parties 2 -o out", m="sender,object,yaw,std_yaw\na,o,3.1,0.1\nb,o,-3.1,0.1\n"
    )
    assert done.code in (1, 2)
    assert "yaw" in done.err
