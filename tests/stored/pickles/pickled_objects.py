"""One of each kind of object that can be pickled. As a program, it writes the samples of its release."""

import pickle
import sys
from pathlib import Path

import numpy as np

import fusegrad as fg

HERE = Path(__file__).parent


def results():
    rows = np.arange(24)
    mean, cov = np.stack([np.sin(rows * 7.0), np.cos(rows**2)], 1), np.tile(0.5 * np.eye(2), (24, 1, 1))
    sender, group = np.array(["a", "b", "c"])[rows % 3], rows // 3
    moving = {"time": rows / 4, "motion": "random-walk", "process_noise": 0.5}
    model = {"names": ["x", "y"], "correct": "x = x + k", "params": {"k": 0.0}}
    return {
        "fused": fg.fuse(mean, cov, [f"object {k}" for k in group], "intersection", weights="equal"),
        "replayed": fg.fuse(mean, cov, group % 2, every=2, **moving),
        "gradients": fg.gradients(mean, cov, "student-t", [1, 2], wrt=["mean", "target_mean", "params"]),
        "track": fg.track(mean, cov, names=["x", "y"], **moving),
        "pairs": fg.pairwise((mean[:2], cov[:2]), mean[:3], "nll"),
        "calibration": fg.calibrate(mean, cov, sender, group, learn="bias", anchor="a", **model),
        "consistency": fg.consistency(mean, cov, sender, group),
        "association": fg.associate(mean[:3], cov[:3], sender[:3]),
        "matches": fg.match(mean[:2], cov[:2], mean[:3]),
        "scores": fg.score(mean, cov, 0 * mean, sender=sender),
    }


def values():
    channel, estimate = (
        fg.LossChannel("map", fg.FuturePastProbe.PROBE),
        fg.ExchangeVector(np.ones(1), np.eye(1)),
    )
    reply = fg.GradientMessage("loss", "a", "door", np.ones(1), channel, 1, 0.5)
    reject = fg.Reject("m.csv", 3, "a", "door", "x", fg.Status.MALFORMED, "no counter")
    numbers = np.zeros(1, np.int32)
    columns = (
        np.ones((1, 1)),
        np.ones((1, 1, 1)),
        numbers,
        numbers,
        numbers,
        numbers,
        ["a"],
        ["door"],
        [reject],
    )
    pose_rows = sys.modules["fusegrad._bags"].PoseRows(numbers, np.zeros(1), np.zeros((1, 6)))
    return {
        "cost": fg.compile("w*m[0] + trace", {"w": 3}).scaled(2).clipped(100),
        "channel cost": fg.ChannelCost("nll", {"door": ([1.0], None)}, through="average"),
        "neighbor": fg.Neighbor("a", {channel: fg.Cost("kl")}),
        "messages": [
            fg.InfoMessage("a", "loss", "door", estimate, 1, time=2.0),
            reply,
            fg.RejectedMessage("loss", "a", "door", fg.Status.ASYMMETRIC, channel, 1),
            fg.ControlMessage("loss", "a", "", fg.ControlCommand.FZB),
        ],
        "variable": fg.Variable(estimate, 1, False, False, {channel: reply}, {}),
        "table": fg.Messages(*columns),
        "bag": fg.Bag(*columns, frames=["base"], pose_rows=pose_rows),
        "share": fg.Share(0, 2, True, bytes(32), 1, bytes(range(32)), (1,)),
        "tuples": [
            fg.Routes("cpu", "cpu", "cpu", 1),
            fg.VarMeta((2,), np.dtype("float64"), "host"),
            fg.CalibrationProgress(1, 2, 3, 0.5),
            fg.GradientCheck(True, 0.0, ""),
            fg.SenderAverage("a", 1, estimate),
        ],
        "mode": fg.ProcessingMode.INFO_MODE,
        "warning": fg.SetAsideWarning("1 of 2 estimates set aside"),
    }


if __name__ == "__main__":
    import torch

    (HERE / f"objects-{fg.__version__}.pickle").write_bytes(pickle.dumps(results() | values(), 4))
    torch.save({"cost": values()["cost"]}, HERE / f"cost-{fg.__version__}.pt")
