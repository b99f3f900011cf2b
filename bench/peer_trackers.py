"""Trackers with no ids as their users would write them, in NumPy and SciPy or in Stone Soup.

Each is a global nearest neighbour under a constant velocity in the plane, with a noise of 1 on each axis. Its
`add(time, points)` takes one scan, and returns the ids and positions of the confirmed tracks.
"""

import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.stats import chi2

Array = NDArray[np.float64]
CONFIRM = 3


class NumpyTracker:
    def __init__(
        self, process_noise: float, associate: float, max_age: float, initial_variance: float
    ) -> None:
        self.density, self.max_age, self.limit = process_noise, max_age, chi2.ppf(associate, 2)
        self.first_cov = np.diag([1, 1, initial_variance, initial_variance])
        self.mean, self.cov = np.empty((0, 4)), np.empty((0, 4, 4))
        self.ids, self.hits, self.heard = np.empty(0, int), np.empty(0, int), np.empty(0)
        self.time, self.born = 0.0, 0

    def add(self, time: float, points: Array) -> tuple[NDArray[Any], Array]:
        dt, self.time = time - self.time, time
        live = time - self.heard <= self.max_age
        ids, hits, heard = self.ids[live], self.hits[live], self.heard[live]
        f = np.kron([[1, dt], [0, 1]], np.eye(2))
        noise = self.density * np.kron([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]], np.eye(2))
        mean, cov = self.mean[live] @ f.T, f @ self.cov[live] @ f.T + noise

        spread = cov[:, :2, :2] + np.eye(2)
        inverse = np.linalg.inv(spread)
        dx, dy = points[:, 0] - mean[:, :1], points[:, 1] - mean[:, 1:2]
        nis = dx * (inverse[:, :1, 0] * dx + 2 * inverse[:, :1, 1] * dy) + inverse[:, 1:, 1] * dy * dy
        cost = np.where(nis <= self.limit, nis + np.linalg.slogdet(spread)[1][:, None], 1e6)
        rows, columns = linear_sum_assignment(cost)
        passes = cost[rows, columns] < 1e6
        rows, columns = rows[passes], columns[passes]

        gain = cov[rows, :, :2] @ inverse[rows]
        mean[rows] += (gain @ (points[columns] - mean[rows, :2])[..., None])[..., 0]
        cov[rows] -= gain @ cov[rows, :2]
        hits[rows] += 1
        heard[rows] = time

        new = np.delete(points, columns, axis=0)
        self.mean = np.vstack([mean, np.pad(new, [(0, 0), (0, 2)])])
        self.cov = np.concatenate([cov, np.tile(self.first_cov, (len(new), 1, 1))])
        self.ids = np.append(ids, self.born + np.arange(len(new)))
        self.hits, self.heard = (
            np.append(hits, np.ones(len(new), int)),
            np.append(heard, np.full(len(new), time)),
        )
        self.born += len(new)
        return self.ids[self.hits >= CONFIRM], self.mean[self.hits >= CONFIRM, :2]


class StoneSoupTracker:
    """The tracker of its tutorial on initiators and deleters."""

    def __init__(
        self, process_noise: float, associate: float, max_age: float, initial_variance: float
    ) -> None:
        from stonesoup.dataassociator.neighbour import GNNWith2DAssignment
        from stonesoup.deleter.time import UpdateTimeDeleter
        from stonesoup.hypothesiser.distance import DistanceHypothesiser
        from stonesoup.initiator.simple import MultiMeasurementInitiator
        from stonesoup.measures import Mahalanobis
        from stonesoup.models.measurement.linear import LinearGaussian
        from stonesoup.models.transition.linear import CombinedLinearGaussianTransitionModel, ConstantVelocity
        from stonesoup.predictor.kalman import KalmanPredictor
        from stonesoup.types.state import GaussianState
        from stonesoup.updater.kalman import KalmanUpdater

        self.model = LinearGaussian(4, (0, 2), np.eye(2))
        self.updater = KalmanUpdater(self.model)
        predictor = KalmanPredictor(
            CombinedLinearGaussianTransitionModel([ConstantVelocity(process_noise)] * 2)
        )
        reach = np.sqrt(chi2.ppf(associate, 2))
        self.associator = GNNWith2DAssignment(
            DistanceHypothesiser(predictor, self.updater, Mahalanobis(), reach)
        )
        self.deleter = UpdateTimeDeleter(datetime.timedelta(seconds=max_age))
        self.initiator = MultiMeasurementInitiator(
            prior_state=GaussianState(np.zeros(4), np.diag([0, initial_variance, 0, initial_variance])),
            measurement_model=self.model,
            deleter=self.deleter,
            data_associator=self.associator,
            updater=self.updater,
            min_points=CONFIRM,
        )
        self.tracks: set[Any] = set()

    def add(self, time: float, points: Array) -> tuple[NDArray[Any], Array]:
        from stonesoup.types.detection import Detection

        now = datetime.datetime(2000, 1, 1) + datetime.timedelta(seconds=time)
        left = {Detection(point, timestamp=now, measurement_model=self.model) for point in points}
        for track, hypothesis in self.associator.associate(self.tracks, left, now).items():
            track.append(self.updater.update(hypothesis) if hypothesis else hypothesis.prediction)
            left = left - {hypothesis.measurement} if hypothesis else left
        self.tracks -= self.deleter.delete_tracks(self.tracks)
        self.tracks |= self.initiator.initiate(left, now)
        positions = [np.ravel(track.state_vector)[::2] for track in self.tracks]
        return np.array([track.id for track in self.tracks]), np.reshape(positions, (-1, 2)).astype(float)
