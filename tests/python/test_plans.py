"""Calls share cached plans, and none may see another's options."""

import gc
import weakref

import numpy as np
import pytest
from support import assert_same, gaussians

import fusegrad as fg


def test_an_option_that_is_changed_in_place_takes_effect():
    axes, params = [0], {"k": 2}
    assert fg.gradients([[3, 5]], [np.eye(2)], expr="k*m[0]", axes=axes, params=params).cost == 6
    axes[0] = 1
    assert fg.gradients([[3, 5]], [np.eye(2)], expr="k*m[0]", axes=axes, params=params).cost == 10
    params["k"] = 3
    assert fg.gradients([[3, 5]], [np.eye(2)], expr="k*m[0]", axes=axes, params=params).cost == 15


def test_a_parameter_that_is_an_array_is_read_at_each_call():
    costs = [fg.gradients([[3]], [[[1]]], expr="k*m[0]", params={"k": np.array(k)}).cost for k in (2, 5, 2)]
    assert costs == [6, 15, 6]


def test_a_wrong_option_is_refused_after_an_equal_one_that_is_right(rng):
    arrays = *gaussians(rng, 2, 2), [0, 0]
    fg.fuse(*arrays, angles=[0, 1])
    with pytest.raises(ValueError, match="list of names or axis numbers"):
        fg.fuse(*arrays, angles=[False, True])


def test_each_timed_cost_counts_its_own_calls():
    timers = fg.CostTimer(), fg.CostTimer()
    for timer in timers:
        fg.gradients([[1]], [[[1]]], fg.Cost("trace").timed(timer))
    assert [timer.calls for timer in timers] == [1, 1]


def test_a_plan_keeps_no_table_of_poses_alive():
    def moved_by(x):
        poses = fg.Poses([0, 0], [0, 1], [[x, 0, 0]] * 2)
        common = fg.to_common([[0, 0]], [np.eye(2)], ["x", "y"], sender=[0], time=[0.5], poses=poses)
        return common.mean[0, 0], weakref.ref(poses)

    (first, poses), (second, _) = moved_by(1), moved_by(2)
    gc.collect()
    assert (first, second, poses(), fg._engine.plan._plans) == (1, 2, None, {})


@pytest.mark.parametrize("function", [fg.fuse, fg.associate, fg.consistency])
def test_an_unknown_keyword_is_named(rng, function):
    with pytest.raises(TypeError, match="no keyword 'gaet'"):
        function(*gaussians(rng, 2, 2), [0, 0], gaet=0.9)


def test_an_operation_whose_groups_are_optional_runs_without_them():
    arrays = {"mean": [[1]], "cov": [[[2]]], "time": 0, "at": 3, "process_noise": 0.5}
    assert fg.apply("predict", arrays, motion="random-walk")["new_cov"].tolist() == [[[3.5]]]


def test_a_reused_result_keeps_no_gradient_of_an_earlier_call(rng):
    arrays = *gaussians(rng, 3, 2), "kl", gaussians(rng, 3, 2)
    out = fg.gradients(*arrays, wrt=["mean", "target_mean"])
    grad_mean = out.grad_mean
    assert fg.gradients(*arrays, out=out).grad_mean is grad_mean
    assert_same(out, fg.gradients(*arrays))
