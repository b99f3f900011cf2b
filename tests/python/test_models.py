import numpy as np
import pytest
from filterpy.kalman import ExtendedKalmanFilter
from support import gaussians

import fusegrad as fg

CAMERA = {"names": ["range", "bearing"], "correct": "range = range / (s * cos(bearing)) + k"}
RADAR = "range = sqrt(x^2 + y^2); bearing = atan2(y, x); range_rate = (x*vx + y*vy) / sqrt(x^2 + y^2)"
BACKENDS = ["reference", "cpu"]


def jacobian(function, at):
    """By complex steps, which are exact."""
    return np.column_stack([np.imag(function(at + 1e-30j * way)) / 1e-30 for way in np.eye(len(at))])


def sightings(rng, n):
    return np.column_stack([rng.uniform(3, 9, n), rng.uniform(-0.6, 0.6, n)]), gaussians(rng, n, 2)[1] / 100


@pytest.mark.parametrize("backend", BACKENDS)
def test_each_sender_has_its_own_correction_and_every_right_side_sees_the_old_values(rng, backend):
    mean, cov = gaussians(rng, 3, 2)
    models = ["a = b * s; b = a", None, "b = b^2 + a"]
    got = fg.to_common(
        mean, cov, ["a", "b"], sender=[0, 1, 2], correct=models, params={"s": [3, 0, 0]}, backend=backend
    )
    formulas = [
        lambda m: np.array([m[1] * 3, m[0]]),
        lambda m: m,
        lambda m: np.array([m[0], m[1] ** 2 + m[0]]),
    ]
    for k, formula in enumerate(formulas):
        j = jacobian(formula, mean[k])
        np.testing.assert_allclose(got.mean[k], formula(mean[k]), rtol=1e-14)
        np.testing.assert_allclose(got.cov[k], j @ cov[k] @ j.T, rtol=1e-13)


def radar_of(state):
    x, y, vx, vy = state
    distance = np.sqrt(x**2 + y**2)
    return np.array([distance, np.arctan(y / x), (x * vx + y * vy) / distance])


@pytest.mark.parametrize("backend", BACKENDS)
def test_lidar_and_doppler_radar_give_filterpys_extended_filter(rng, backend):
    time, q = np.cumsum(rng.uniform(0.05, 0.3, 40)), 0.3
    truth = np.column_stack([8 + time, 2 - 0.5 * time, np.ones(40), np.full(40, -0.5)])
    lidar, radar = np.diag([0.02, 0.03]), np.diag([0.09, 0.0009, 0.09])
    mean, cov = np.zeros((40, 5)), np.tile(np.diag([np.inf] * 5), (40, 1, 1))
    mean[::2, :2], cov[::2, :2, :2] = truth[::2, :2] + rng.multivariate_normal([0, 0], lidar, 20), lidar
    mean[1::2, 2:] = radar_of(truth[1::2].T).T + rng.multivariate_normal([0] * 3, radar, 20)
    cov[1::2, 2:, 2:] = radar
    got = fg.track(
        mean,
        cov,
        time,
        names="x,y,range,bearing,range_rate",
        motion="constant-velocity",
        measure=RADAR,
        process_noise=q,
        initial_variance=10,
        backend=backend,
    )
    assert got.names == ["x", "y", "vx", "vy"]

    peer = ExtendedKalmanFilter(4, 3)
    peer.x, peer.P = np.r_[mean[0, :2], 0, 0], np.diag([*lidar.diagonal(), 10, 10])
    for i, dt in enumerate(np.diff(time), 1):
        peer.F = np.kron([[1, dt], [0, 1]], np.eye(2))
        peer.Q = q * np.kron([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]], np.eye(2))
        peer.predict()
        measure, z, noise = (radar_of, mean[i, 2:], radar) if i % 2 else (lambda s: s[:2], mean[i, :2], lidar)
        peer.dim_z = len(z)
        peer.update(z, lambda state, measure=measure: jacobian(measure, state), measure, noise)
        np.testing.assert_allclose(got.mean[i], peer.x, rtol=1e-9)
        np.testing.assert_allclose(got.cov[i], peer.P, rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("turn", [0.7, 1e-9, 0])
def test_constant_turn_moves_on_an_arc_and_is_smooth_at_a_turn_of_0(turn):
    names, start = "x,y,speed,yaw,turn", np.array([1, 2, 3, 0.4, turn])
    got = fg.fuse(
        [start],
        [np.eye(5)],
        [0],
        "average",
        names=names,
        time=[0],
        at=2,
        motion="constant-turn",
        process_noise=0.1,
    )

    def arc(state):
        x, y, speed, yaw, rate = state
        nodes, weights = np.polynomial.legendre.leggauss(20)
        headings = yaw + rate * (nodes + 1)
        return np.array(
            [
                x + speed * weights @ np.cos(headings),
                y + speed * weights @ np.sin(headings),
                speed,
                yaw + 2 * rate,
                rate,
            ]
        )

    j = jacobian(arc, start)
    np.testing.assert_allclose(got.mean[0], arc(start), rtol=1e-13)
    np.testing.assert_allclose(got.cov[0], j @ j.T + 0.2 * np.eye(5), rtol=1e-11, atol=1e-12)


def test_a_measurement_sees_the_state_from_the_sensor(rng):
    """Ranges alone, from three masts, find a point."""
    masts, point = np.array([[0, 0, 0.3], [10, 0, 2], [0, 10, -1]]), np.array([3, 4])
    sender = np.tile([0, 1, 2], 30)
    ranges = np.linalg.norm(point - masts[sender, :2], axis=1)[:, None]
    got = fg.track(
        ranges,
        np.full((90, 1, 1), 1e-4),
        np.arange(90),
        names=["range"],
        sender=sender,
        mount=masts,
        motion="random-walk",
        state="x,y",
        measure="range = sqrt(x^2 + y^2)",
        initial={"x": 5, "y": 5},
        process_noise=0.01,
        initial_variance=10,
    )
    np.testing.assert_allclose(got.mean[-1], point, atol=1e-6)


def test_gradients_at_a_models_parameters_are_those_of_finite_differences(rng):
    (mean, cov), sender = sightings(rng, 12), np.arange(12) % 3
    params = {"s": np.array([1, 1.1, 0.9]), "k": 0.1, "drag": 0.2}
    model = {
        "motion": "x = x - drag*sin(y)*dt",
        "process_noise": 0.5,
        "time": np.arange(12),
        "sender": sender,
        **CAMERA,
    }
    got = fg.gradients(mean, cov, "innovation", params=params, wrt="params", **model).grad_params
    assert {name: np.shape(gradient) for name, gradient in got.items()} == {"s": (3,), "k": (), "drag": ()}
    for name, value in params.items():
        way = rng.normal(size=np.shape(value))
        up, down = (
            fg.track(mean, cov, params=params | {name: value + step * way}, **model).cost.sum()
            for step in (1e-6, -1e-6)
        )
        assert np.sum(got[name] * way) == pytest.approx((up - down) / 2e-6, rel=1e-6)


def test_torch_learns_a_parameter_that_a_cost_shares_with_a_model(rng):
    torch = pytest.importorskip("torch")
    mean, cov = map(torch.tensor, sightings(rng, 4))

    def loss(s, k):
        params = {"s": s, "k": k}
        preprocessing = {"sender": [0, 1, 0, 1], "params": params, **CAMERA}
        return (
            fg.torch.cost(mean, cov, expr="k * nll", **preprocessing).sum()
            + fg.torch.to_common(mean, cov, **preprocessing).cov.sum()
        )

    s, k = (torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in ([1, 1.2], 0.3))
    assert torch.autograd.gradcheck(loss, (s, k))


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"correct": "range = range / q"}, r"column 17.*'q'"),
        ({"correct": "rang = 1"}, r"column 1\b.*rang"),
        ({"correct": "range = 1; range = 2"}, r"column 12"),
        ({"correct": "range = (1"}, r"column 11"),
        ({"correct": "range = 2 * range", "params": {"s": 1}}, "no model or cost has that parameter"),
        ({"correct": "range = s * k", "params": {"s": [1, 2], "k": [1, 2, 3]}}, "one for each sender"),
    ],
)
def test_a_mistake_gets_its_column_and_cause(rng, keywords, cause):
    with pytest.raises(ValueError, match=cause):
        fg.to_common(*sightings(rng, 2), ["range", "bearing"], **keywords)


def test_a_message_at_which_a_model_fails_is_set_aside_alone():
    with pytest.warns(fg.SetAsideWarning, match="1 not-finite"):
        got = fg.to_common([[4], [-4]], np.ones((2, 1, 1)), ["a"], correct="a = sqrt(a)")
    assert (got.mean[0, 0], got.cov[0, 0, 0]) == (2, 1 / 16)
